"""Code to paste, for calling one experiment."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from assign.engine.targeting import OPERATORS
from assign.engine.values import as_number, as_text
from assign.services.records import Experiment
from assign_admin import conditions, current


def snippets(experiment: Experiment) -> dict[str, str]:
    url, key = current.server_url(), json.dumps(experiment.key)
    attributes = _example(experiment.targeting)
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


def _example(targeting: Sequence[conditions.Condition]) -> dict[str, object]:
    """Attributes that meet the usual kinds of condition, so that pasted code gets a group."""
    attributes: dict[str, object] = {}
    for condition in targeting:
        if mode := conditions.mode(condition):
            attributes |= _example(condition[mode][: 1 if mode == "any" else None])
        elif condition["op"] != "not_exists":
            attributes[condition["attribute"]] = _example_value(
                condition["op"], condition.get("value")
            )
    return attributes


def _example_value(op: str, value: Any) -> object:
    if op == "in":
        return as_text(value[0])
    if op in ("gt", "ne", "lt"):
        return (as_number(value) or 0) + (-1 if op == "lt" else 1)
    if op in ("version_gt", "version_ne", "version_lt"):
        return "0.0.1" if op == "version_lt" else "9999.0"
    return value if op in OPERATORS and op not in ("not_in", "exists") else "..."


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
