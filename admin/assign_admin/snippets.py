"""Code to paste, for calling one experiment."""

import json
import shlex

from assign.services.records import Experiment
from assign_admin import current
from assign_admin.example_user import example_user


def snippets(experiment: Experiment) -> dict[str, str]:
    """Running them records nothing, so trying one leaves the experiment's counts alone."""
    url, user = current.server_url(), example_user(experiment)
    question: dict[str, object] = {"experiment": experiment.key, "user_id": user.user_id}
    arguments = f"{_literal(experiment.key)}, {_literal(user.user_id)}"
    if user.attributes:
        question["attributes"] = user.attributes
        pairs = (f"{_python(name)}: {_python(value)}" for name, value in user.attributes.items())
        arguments += f", {{{', '.join(pairs)}}}"
    question["expose"] = False
    return {
        "Python": f"""\
import os

from assign.sdk import Client

with Client({_literal(url)}, os.environ["ASSIGN_TOKEN"]) as client:
    # For real users, take out expose=False, so that they are counted.
    decision = client.assign({arguments}, expose=False)
    print(decision.group, decision.reason, decision.payload)
    # Then report what they do: client.track(user_id, "purchase", value=59.90)""",
        "curl": curl("/v1/assign", question),
        "JavaScript, on a server": f"""\
const response = await fetch({_literal(url + "/v1/assign")}, {{
  method: "POST",
  headers: {{ Authorization: `Bearer ${{process.env.ASSIGN_TOKEN}}` }},
  // For real users, take out "expose": false, so that they are counted.
  body: JSON.stringify({_literal(question)}),
}});
const {{ group, reason, payload }} = await response.json();
console.log(group, reason, payload);""",
        "A whole file, from the command line": (
            f"assign bulk {shlex.quote(experiment.key)} users.csv --id user_id > groups.csv"
        ),
    }


def curl(path: str, body: object) -> str:
    return (
        f"curl {shlex.quote(current.server_url() + path)} \\\n"
        '  -H "Authorization: Bearer $ASSIGN_TOKEN" \\\n'
        f"  -d {shlex.quote(_literal(body))}"
    )


def _python(value: object) -> str:
    return _literal(value) if isinstance(value, str) else repr(value)


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
