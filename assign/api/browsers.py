"""All that a browser token can call. No other handler takes one, so none can leak to a page.

A private experiment is answered like an unknown one. An answer is built from the fields that are
listed here, and its reason never says which rule or override applied.
"""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from assign.api.endpoints import Call, Reply
from assign.api.replies import json_reply
from assign.api.routes import decisions, ofrep
from assign.engine import Attributes, CompiledExperiment, Decision, Reason
from assign.engine.exposures import holdout_side
from assign.engine.user_ids import user_id_text
from assign.errors import Invalid
from assign.server.worker import Worker
from assign.services.access.tokens import Token
from assign.services.config.records import Experiment
from assign.services.config.snapshots import LoadedConfig
from assign.services.fields import validate
from assign.services.ingest import browser_reports
from assign.services.ingest.batches import Receipt
from assign.services.ingest.browser_reach import public_experiments, reaches_holdout, recorded_user
from assign.services.ingest.browser_reports import public_version
from assign.services.json_input import read_json

# Pays for one record, if the sender's rate allows it.
MayRecord = Callable[[], bool]

# Each of these holds for every user alike.
_TOLD_REASONS = {
    Reason.UNSUPPORTED,
    Reason.ASSIGNED_ELSEWHERE,
    Reason.DRAFT,
    Reason.PAUSED,
    Reason.STOPPED,
    Reason.WINNER,
    Reason.ARCHIVED,
    Reason.NOT_STARTED,
    Reason.ENDED,
}


class _Decided(NamedTuple):
    experiment: Experiment
    compiled: CompiledExperiment
    decision: Decision
    user_id: str

    def about(self) -> dict[str, Any]:
        decision = self.decision
        vague = "not_enrolled" if decision.group is None else "assigned"
        return {
            "reason": decision.reason if decision.reason in _TOLD_REASONS else vague,
            "config_version": public_version(self.experiment),
            "phase": self.experiment.phase,
        }

    def assignment(self) -> dict[str, Any]:
        served = {"group": self.decision.group, "payload": self.decision.payload}
        return {"experiment": self.experiment.key} | served | self.about()

    def evaluation(self) -> dict[str, Any]:
        # While the context changes, a provider still gives the last user's flags.
        metadata = self.about() | {"user_id": self.user_id}
        as_float = ofrep.needs_float(self.compiled, self.decision)
        return ofrep.evaluation(self.decision, as_float, metadata)


def _decide(
    call: Call, config: LoadedConfig, key: str, user_id: str, attributes: Attributes, expose: bool
) -> _Decided | None:
    experiment, worker, now = config.experiments.get(key), call.worker, time.time()
    if not (experiment and experiment.public and (compiled := config.snapshot.experiment(key))):
        return None
    decision = compiled.decide(user_id, attributes, now)
    worker.counters.decided(decision)
    if expose:
        definition = compiled.definition.copy()
        if not reaches_holdout(config, experiment):
            definition["holdout"] = None
        user = recorded_user(config, experiment, user_id)
        worker.exposures.record(definition, decision, user, attributes, now)
        if decision.reason is Reason.ASSIGNED:
            worker.browser_tally.add(experiment, call.token, "exposures")
    return _Decided(experiment, compiled, decision, user_id)


def _decide_all(
    call: Call, user_id: str, attributes: Attributes, may_record: MayRecord
) -> list[_Decided]:
    """A page never learns that it is held out, so both sides of a holdout become members here."""
    config = call.worker.config.current
    decided = [
        each
        for key, experiment in public_experiments(config).items()
        if experiment.status != "archived"
        and (each := _decide(call, config, key, user_id, attributes, expose=False))
    ]
    by_holdout = {
        each.experiment.holdout: each
        for each in decided
        if holdout_side(each.compiled.definition, each.decision)
    }
    for experiment, compiled, decision, _ in by_holdout.values():
        if reaches_holdout(config, experiment) and may_record():
            user = recorded_user(config, experiment, user_id), attributes
            call.worker.exposures.record_member(compiled.definition, decision, *user, time.time())
    return decided


def _assign(call: Call) -> Reply:
    asked = decisions.read_request(call.raw_body)
    user = user_id_text(asked.user_id), asked.attributes or {}
    decided = _decide(call, call.worker.config.current, asked.experiment, *user, asked.expose)
    if decided is None:
        raise decisions.unknown_experiment(asked.experiment)
    call.worker.clients.asks.note(decided.compiled.definition)
    return json_reply(decided.assignment())


def _assign_all(call: Call, may_record: MayRecord) -> Reply:
    user = validate(decisions.User, read_json(call.raw_body))
    decided = _decide_all(call, user.user_id, user.attributes or {}, may_record)
    return json_reply({"assignments": [each.assignment() for each in decided]})


def _evaluate_flag(call: Call) -> Reply:
    key = call.path.rpartition("/")[2]
    try:
        user = ofrep.read_context(call.raw_body)
    except Invalid as error:
        return ofrep.failure(400, error.code, error.message, key=key)
    decided = _decide(call, call.worker.config.current, key, *user, expose=True)
    if decided is None:
        return ofrep.flag_not_found(key)
    call.worker.clients.asks.note(decided.compiled.definition)
    return json_reply(decided.evaluation())


def _evaluate_flags(call: Call, may_record: MayRecord) -> Reply:
    try:
        user = ofrep.read_context(call.raw_body)
    except Invalid as error:
        return ofrep.failure(400, error.code, error.message)
    flags = [each.evaluation() for each in _decide_all(call, *user, may_record)]
    body = json.dumps({"flags": flags, "metadata": {}}, separators=(",", ":"))
    return ofrep.unless_unchanged(call, *user, body.encode())


class Deciding(NamedTuple):
    """It runs on the event loop, and may be an exposure."""

    handler: Callable[[Call], Reply]


class Fetching(NamedTuple):
    """It runs on the event loop, and is answered at any rate."""

    handler: Callable[[Call, MayRecord], Reply]


class Reporting(NamedTuple):
    """It waits on the database."""

    handler: Callable[[Worker, Token, Sequence[object]], Receipt]
    field: str


Handler = Deciding | Fetching | Reporting

# By the path that the endpoint declares. All are POST.
HANDLERS: dict[str, Handler] = {
    "/v1/assign": Deciding(_assign),
    "/v1/assign/all": Fetching(_assign_all),
    "/ofrep/v1/evaluate/flags/{key}": Deciding(_evaluate_flag),
    "/ofrep/v1/evaluate/flags": Fetching(_evaluate_flags),
    "/v1/exposures": Reporting(browser_reports.report_exposures, "exposures"),
    "/v1/events": Reporting(browser_reports.report_events, "events"),
}


def handler_for(method: str, declared_path: str) -> Handler | None:
    return HANDLERS.get(declared_path) if method == "POST" else None
