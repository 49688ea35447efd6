"""The demo's experiments, saved as if over the past few weeks."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from assign.services.config import revisions
from assign.services.config.attachments import attached
from assign.services.config.experiment_settings import NewExperiment
from assign.services.config.records import Experiment, Holdout, Layer
from assign.services.config.transaction import Transaction, config_transaction, new_salt
from assign.store.database import Database

ACTOR = "demo"
HEALTHY, SRM, WRONG_SALT, TO_REVIEW = "checkout", "search-ranking", "onboarding", "support-replies"

# Each experiment's revisions, oldest first.
Revisions = dict[str, list[Experiment]]


def _groups(**payloads: object) -> list[dict[str, object]]:
    return [{"key": key, "weight": 1, "payload": payload} for key, payload in payloads.items()]


_UNIFORM = {"key": "uniform", "kind": "uniform", "size": 200}
_ORDERS = {"key": "weighted", "kind": "weighted", "size": 200, "event_names": ["purchase"]}
_EXPERIMENTS: dict[str, dict[str, Any]] = {
    "free-shipping": {
        "name": "Free shipping banner",
        "owner": "Growth",
        "hypothesis": "Showing the amount left to free shipping raises the order value.",
        "groups": _groups(control=None, banner={"threshold": 50}),
    },
    HEALTHY: {
        "name": "One-page checkout",
        "owner": "Payments",
        "hypothesis": "With address and payment on one page, more carts become orders.",
        "groups": _groups(control={"steps": 3}, treatment={"steps": 1}),
        "traffic": 20,
        "layer": "purchase-flow",
        "holdout": "quarterly",
        "overrides": {"qa-1": "treatment"},
        "samplers": [
            _UNIFORM,
            _ORDERS,
            {"key": "recent", "kind": "recent", "size": 50, "half_life_seconds": 6 * 3_600},
            {"key": "users", "kind": "users", "size": 30},
        ],
    },
    SRM: {
        "name": "Semantic search ranking",
        "owner": "Search",
        "hypothesis": "Ranking by meaning leaves fewer searches without a click.",
        "groups": _groups(control={"ranker": "keywords"}, treatment={"ranker": "semantic"}),
        "holdout": "quarterly",
        "samplers": [_UNIFORM],
    },
    WRONG_SALT: {
        "name": "Onboarding tour",
        "owner": "Growth",
        "hypothesis": "A short tour or a checklist gets more new users to a first order.",
        "groups": _groups(control=None, tour={"screens": 3}, checklist={"items": 4}),
        "targeting": [{"attribute": "country", "op": "in", "value": ["US", "GB", "CA"]}],
        "samplers": [_UNIFORM],
    },
    TO_REVIEW: {
        "name": "Drafted support replies",
        "owner": "Support",
        "hypothesis": "Replies drafted from the order's data are as accurate as templates.",
        "groups": _groups(control={"source": "template"}, treatment={"source": "draft"}),
        "samplers": [_UNIFORM],
    },
    "saved-cards": {
        "name": "Saved cards first",
        "owner": "Payments",
        "hypothesis": "Listing saved cards first shortens payment for returning customers.",
        "groups": _groups(control=None, treatment={"order": "saved-first"}),
        "traffic": 20,
        "layer": "purchase-flow",
    },
}
_STOPPED = {"status": "stopped", "winner": "banner", "conclusion": "Orders grew. Keep the banner."}
# Days ago, experiment, reason and change. An experiment's first step creates it.
_STEPS: list[tuple[float, str, str, dict[str, Any]]] = [
    (20.2, "free-shipping", "Launch", {"status": "running"}),
    (15.1, HEALTHY, "Ready for QA", {}),
    (14.0, HEALTHY, "QA passed", {"status": "running"}),
    (13.9, SRM, "Launch", {"status": "running"}),
    (13.8, TO_REVIEW, "Launch", {"status": "running"}),
    (12.9, WRONG_SALT, "Launch", {"status": "running"}),
    (11.1, HEALTHY, "No payment errors at 20%", {"traffic": 50}),
    (7.9, HEALTHY, "Full size", {"traffic": 80}),
    (6.1, "free-shipping", "Planned sample reached", _STOPPED),
    (1.2, "saved-cards", "Next in the layer", {}),
]


def save_history(database: Database, now: datetime) -> Revisions:
    with _backdated(database, now - timedelta(days=21), "Set up") as transaction:
        stamps = transaction.stamps()
        about = "Generated. Its experiments change the same pages, so they share no users."
        transaction.add(Layer(key="purchase-flow", description=about, salt=new_salt(), **stamps))
        about = "Generated. These users see none of this quarter's changes."
        transaction.add(
            Holdout(key="quarterly", traffic=5, description=about, salt=new_salt(), **stamps)
        )
    saved: Revisions = defaultdict(list)
    for days_ago, key, reason, change in _STEPS:
        with _backdated(database, now - timedelta(days=days_ago), reason) as transaction:
            if saved[key]:
                before = saved[key][-1]
                after = revisions.revised(before, change, transaction.time)
                saved[key].append(
                    transaction.replace(before, attached(transaction.connection, after))
                )
            else:
                first = revisions.first_revision(_settings(key, change), transaction.time)
                saved[key].append(transaction.add(attached(transaction.connection, first)))
    return saved


def _settings(key: str, change: dict[str, Any]) -> NewExperiment:
    settings = _EXPERIMENTS[key]
    hypothesis = f"{settings['hypothesis']} (Generated demo data.)"
    return NewExperiment(key=key, **settings | change | {"hypothesis": hypothesis})


@contextmanager
def _backdated(database: Database, time: datetime, reason: str) -> Iterator[Transaction]:
    with config_transaction(database, ACTOR, f"{reason} (generated)") as transaction:
        transaction.time = time
        yield transaction
