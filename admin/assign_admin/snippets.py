"""Code to paste, for calling one experiment."""

import json
import shlex

from assign.engine.targeting import attribute_names
from assign.services.records import Experiment
from assign_admin import current

_MAX_ATTRIBUTES = 5


def snippets(experiment: Experiment) -> dict[str, str]:
    url, key = current.server_url(), json.dumps(experiment.key)
    names = sorted(attribute_names(experiment.targeting))
    attributes = dict.fromkeys(names[:_MAX_ATTRIBUTES], "...")
    question: dict[str, object] = {"experiment": experiment.key, "user_id": "user-42"}
    if attributes:
        question["attributes"] = attributes
    arguments = f'{key}, "user-42"' + (f", {_literal(attributes)}" if attributes else "")
    group = _literal(experiment.groups[-1].key)
    return {
        "Python": f"""\
import os

from assign.sdk import Client

with Client({_literal(url)}, os.environ["ASSIGN_TOKEN"]) as client:
    decision = client.assign({arguments})
    if decision.group == {group}:
        print(decision.payload)
    client.track("user-42", "purchase", value=59.90)""",
        "curl": curl("/v1/assign", question),
        "JavaScript, on a server": f"""\
const response = await fetch({_literal(url + "/v1/assign")}, {{
  method: "POST",
  headers: {{ Authorization: `Bearer ${{process.env.ASSIGN_TOKEN}}` }},
  body: JSON.stringify({_literal(question)}),
}});
const {{ group, payload }} = await response.json();""",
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


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
