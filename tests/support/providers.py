"""OpenFeature's own OFREP providers, unmodified, behind one signature.

A question is a type, an experiment, a default and a context.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.requirements import missing

NODE_PROJECT = Path(__file__).parents[1] / "ofrep" / "node"


class Details(NamedTuple):
    value: Any
    variant: str | None
    reason: str
    error: str | None


def python_provider(server, questions):
    headers = {"X-API-Key": server.service.token}
    provider = OFREPProvider(server.url, headers_factory=lambda: headers)
    api.set_provider_and_wait(provider)
    client, answers = api.get_client(), []
    with provider.session:
        for kind, key, default, context in questions:
            attributes = dict(context)
            user = EvaluationContext(attributes.pop("targetingKey", None), attributes)
            found = getattr(client, f"get_{kind}_details")(key, default, user)
            error = found.error_code and found.error_code.value
            answers.append(Details(found.value, found.variant, found.reason, error))
    api.clear_providers()
    return answers


def node_provider(server, questions, *arguments):
    if not shutil.which("node") or not (NODE_PROJECT / "node_modules").is_dir():
        missing("Node with the packages of `npm ci --prefix tests/ofrep/node`")
    job = {"url": server.url, "token": server.service.token, "questions": questions}
    command = ["node", NODE_PROJECT / "evaluate.js", *arguments]
    output = subprocess.check_output(command, input=json.dumps(job).encode(), timeout=120)
    return [Details(*answer) for answer in json.loads(output)]
