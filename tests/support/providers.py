"""OpenFeature's own OFREP providers, unmodified, and our local ones, behind one signature.

A question is a type, an experiment, a default and a context.
"""

import json
from typing import Any, NamedTuple

from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from assign.sdk import Client
from assign.sdk.openfeature import AssignProvider
from tests.support.node import run_node


class Details(NamedTuple):
    value: Any
    variant: str | None
    reason: str
    error: str | None


def python_provider(server, questions):
    headers = {"X-API-Key": server.service.token}
    provider = OFREPProvider(server.url, headers_factory=lambda: headers, timeout=30)
    with provider.session:
        return _ask(provider, questions)


def local_python_provider(server, questions):
    with Client(server.url, server.service.token, start_timeout=20) as client:
        return _ask(AssignProvider(client), questions)


def _ask(provider, questions):
    api.set_provider_and_wait(provider)
    client, answers = api.get_client(), []
    for kind, key, default, context in questions:
        attributes = dict(context)
        user = EvaluationContext(attributes.pop("targetingKey", None), attributes)
        found = getattr(client, f"get_{kind}_details")(key, default, user)
        error = found.error_code and found.error_code.value
        answers.append(Details(found.value, found.variant, found.reason, error))
    api.clear_providers()
    return answers


def node_provider(server, questions, *arguments):
    job = {"url": server.url, "token": server.service.token, "questions": questions}
    output = run_node("test/ask-openfeature.js", *arguments, input=json.dumps(job))
    return [Details(*answer) for answer in json.loads(output)]


def local_node_provider(server, questions):
    return node_provider(server, questions, "local")
