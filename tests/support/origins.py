"""The real GrowthBook and Unleash engines, and ours on the same file."""

import json
from datetime import UTC, datetime

from growthbook import GrowthBook
from yggdrasil_engine.engine import UnleashEngine

from assign.engine import compile_experiment
from assign.services.config import revisions
from assign.services.config.records import Experiment
from assign.services.importing import growthbook, unleash
from assign.services.importing.translation import ImportOptions

NOW = datetime.now(UTC)
IDS = [
    *map(str, range(100, 9_000_000, 90_001)),
    *("0", "007", " a ", "用户", "Ünï", "e\u0301", "🙂", "a🙂b👩‍👩‍👧", "\uffff", "x" * 256),
]
TRANSLATORS = {"growthbook": growthbook, "unleash": unleash}


def translated(system, payload, **options):
    """The record of the payload's one flag, after a trip through the store's JSON."""
    candidates = TRANSLATORS[system].candidates(
        payload, ImportOptions(**{"sdk": "python-4"} | options)
    )
    ((_, translate),) = candidates
    translation = translate()
    experiment = revisions.first_imported(translation.settings, translation.origin, NOW)
    return Experiment.model_validate(json.loads(json.dumps(experiment.document())))


def changed(experiment, **settings):
    return revisions.revised(experiment, settings, NOW)


def compiled(experiment):
    """From JSON, as an SDK gets it."""
    result = compile_experiment(json.loads(json.dumps(experiment.definition())), 1)
    assert result.problem is None
    return result


def ours(experiment, users):
    """`users` holds pairs of an id and attributes. Each gets a group and a payload, or None."""
    decide, now = compiled(experiment).decide, NOW.timestamp()
    decisions = (decide(user_id, attributes, now) for user_id, attributes in users)
    return [None if d.group is None else (d.group, json.dumps(d.payload)) for d in decisions]


def from_growthbook(payload, users, key="flag", id_attribute="id"):
    client = GrowthBook(features=payload["features"], savedGroups=payload.get("savedGroups", {}))
    answers = []
    for user_id, attributes in users:
        client.set_attributes({**attributes, id_attribute: user_id})
        result = client.eval_feature(key)
        found = result.experimentResult
        answers.append(found and (found.key, json.dumps(result.value)))
    client.destroy()
    return answers


def from_unleash(payload, users, key="flag", id_attribute="userId"):
    engine = UnleashEngine()
    assert engine.take_state(json.dumps(payload)) is None
    answers = []
    for user_id, attributes in users:
        context = {id_attribute: user_id, "properties": attributes}
        variant = engine.check_variant(key, context).variant
        answers.append((variant.name, _value(variant.payload)) if variant.enabled else None)
    return answers


def _value(payload):
    if payload and payload["type"] in ("json", "number"):
        return json.dumps(json.loads(payload["value"]))
    return json.dumps(payload and payload["value"])


ORACLES = {"growthbook": from_growthbook, "unleash": from_unleash}


def plain(user_ids):
    return [(user_id, {}) for user_id in user_ids]


def growthbook_payload(before=(), after=(), key="flag", **rule):
    experiment = {"variations": ["old", "new"], "hashVersion": 2} | rule
    return {"features": {key: {"defaultValue": "old", "rules": [*before, experiment, *after]}}}


def variants(**weights):
    return [{"name": name, "weight": weight} for name, weight in weights.items()]


def strategy(rollout="100", parameters=(), **fields):
    parameters = {"rollout": rollout, "stickiness": "default", "groupId": "g", **dict(parameters)}
    own = variants(a=500, b=500)
    return {"name": "flexibleRollout", "parameters": parameters, "variants": own} | fields


def unleash_payload(*strategies, name="flag", segments=(), **flag):
    feature = {"name": name, "enabled": True, "strategies": list(strategies)} | flag
    return {"version": 2, "features": [feature], "segments": list(segments)}
