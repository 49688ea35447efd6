"""The demo's experiments, saved as if over the past few weeks."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from assign.services.config import metrics, revisions
from assign.services.config.attachments import attached
from assign.services.config.records import Experiment, Holdout, Layer
from assign.services.config.settings.experiment_settings import NewExperiment
from assign.services.config.transaction import Transaction, config_transaction, new_salt
from assign.store.database import Database

ACTOR = "demo"
HARMFUL, WINNING, UNDECIDED, SHIPPED = "checkout", "buy-again", "product-photos", "free-shipping"
SRM, WRONG_SALT, TO_REVIEW = "search-ranking", "onboarding", "support-replies"
HOLDOUT = "quarterly"

# Each experiment's revisions, oldest first.
Revisions = dict[str, list[Experiment]]


def _groups(**payloads: object) -> list[dict[str, object]]:
    return [{"key": key, "weight": 1, "payload": payload} for key, payload in payloads.items()]


def _roles(goal: str, guardrail: str, *secondary: str) -> list[dict[str, str]]:
    roles = {goal: "goal", guardrail: "guardrail"} | dict.fromkeys(secondary, "secondary")
    return [{"key": key, "role": role} for key, role in roles.items()]


def _uniform(*event_names: str) -> dict[str, Any]:
    return {"key": "uniform", "kind": "uniform", "size": 200, "event_names": event_names or None}


_METRICS: dict[str, dict[str, Any]] = {
    "ordered": {"name": "Order rate", "kind": "conversion", "event": "purchase"},
    "orders": {"name": "Orders per user", "kind": "count", "event": "purchase"},
    "revenue": {"name": "Revenue per user", "kind": "sum", "event": "purchase"},
    "order-value": {
        "name": "Order value",
        "kind": "ratio",
        "numerator": "revenue",
        "denominator": "orders",
    },
    "refunds": {"name": "Refund rate", "kind": "conversion", "event": "refund", "better": "lower"},
    "profile": {"name": "Profile completed", "kind": "conversion", "event": "profile_completed"},
}
_ORDERS = {"key": "weighted", "kind": "weighted", "size": 200, "event_names": ["purchase"]}
_EXPERIMENTS: dict[str, dict[str, Any]] = {
    SHIPPED: {
        "name": "Free shipping banner",
        "owner": "Growth",
        "hypothesis": "Showing the amount left to free shipping raises the order value.",
        "groups": _groups(control=None, banner={"threshold": 50}),
        "metrics": _roles("order-value", "ordered", "revenue"),
        "planned_units": 1_400,
    },
    WINNING: {
        "name": "Buy again carousel",
        "owner": "Growth",
        "hypothesis": "A carousel of what people bought or viewed before leads to more orders.",
        "groups": _groups(control=None, carousel={"items": 6}),
        "holdout": HOLDOUT,
        "metrics": _roles("ordered", "order-value", "revenue"),
        "segments": ["country", "app"],
        "planned_units": 15_000,
    },
    UNDECIDED: {
        "name": "Larger product photos",
        "owner": "Storefront",
        "hypothesis": "People who can see the details order more, and return less.",
        "groups": _groups(control=None, large={"width": 960}, zoom={"width": 640, "zoom": True}),
        "metrics": _roles("ordered", "order-value"),
        "segments": ["country"],
        "planned_units": 2_500,
    },
    HARMFUL: {
        "name": "One-page checkout",
        "owner": "Payments",
        "hypothesis": "With address and payment on one page, more carts become orders.",
        "groups": _groups(control={"steps": 3}, treatment={"steps": 1}),
        "traffic": 20,
        "layer": "purchase-flow",
        "holdout": HOLDOUT,
        "overrides": {"qa-1": "treatment"},
        "metrics": _roles("ordered", "refunds", "revenue"),
        "segments": ["country", "app"],
        "planned_units": 4_000,
        "samplers": [
            _uniform(),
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
        "samplers": [_uniform("search_ms")],
    },
    WRONG_SALT: {
        "name": "Onboarding tour",
        "owner": "Growth",
        "hypothesis": "A short tour or a checklist gets more new users to a first order.",
        "groups": _groups(control=None, tour={"screens": 3}, checklist={"items": 4}),
        "targeting": [{"attribute": "country", "op": "in", "value": ["US", "GB", "CA"]}],
        "metrics": [{"key": "profile", "role": "goal"}],
        "samplers": [_uniform("profile_completed")],
    },
    TO_REVIEW: {
        "name": "Drafted support replies",
        "owner": "Support",
        "hypothesis": "Replies drafted from the order's data are as accurate as templates.",
        "groups": _groups(control={"source": "template"}, treatment={"source": "draft"}),
        "samplers": [_uniform("chat_ended")],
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
# When SHIPPED reached its planned end, and UNDECIDED took over its visitors.
ENDED_DAYS_AGO = 6.1
# Days ago, experiment, reason and change. An experiment's first step creates it.
_STEPS: list[tuple[float, str, str, dict[str, Any]]] = [
    (15.1, HARMFUL, "Ready for QA", {}),
    (14.0, HARMFUL, "QA passed", {"status": "running"}),
    (13.97, SHIPPED, "Launch", {"status": "running"}),
    (13.95, WINNING, "Launch", {"status": "running"}),
    (13.9, SRM, "Launch", {"status": "running"}),
    (13.8, TO_REVIEW, "Launch", {"status": "running"}),
    (12.9, WRONG_SALT, "Launch", {"status": "running"}),
    (11.1, HARMFUL, "No payment errors at 20%", {"traffic": 50}),
    (7.9, HARMFUL, "Full size", {"traffic": 80}),
    (ENDED_DAYS_AGO, UNDECIDED, "Launch", {"status": "running"}),
    (3.0, UNDECIDED, "Three groups need more users", {"planned_units": 4_000}),
    (1.2, "saved-cards", "Next in the layer", {}),
]


def save_history(database: Database, now: datetime) -> Revisions:
    with _backdated(database, now - timedelta(days=21), "Set up") as transaction:
        stamps = transaction.stamps()
        about = "Generated. Its experiments change the same pages, so they share no users."
        transaction.add(Layer(key="purchase-flow", description=about, salt=new_salt(), **stamps))
        about = "Generated. These users see none of this quarter's changes."
        transaction.add(
            Holdout(key=HOLDOUT, traffic=5, description=about, salt=new_salt(), **stamps)
        )
        for key, settings in _METRICS.items():
            described = {"key": key, "description": "Generated.", **settings, **stamps}
            transaction.add(metrics.checked(described))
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
                first = revisions.first_revision(_settings(key, change, now), transaction.time)
                saved[key].append(transaction.add(attached(transaction.connection, first)))
    return saved


def _settings(key: str, change: dict[str, Any], now: datetime) -> NewExperiment:
    settings = _EXPERIMENTS[key]
    if key == SHIPPED:
        settings = settings | {"end_at": now - timedelta(days=ENDED_DAYS_AGO)}
    hypothesis = f"{settings['hypothesis']} (Generated demo data.)"
    return NewExperiment(key=key, **settings | change | {"hypothesis": hypothesis})


@contextmanager
def _backdated(database: Database, time: datetime, reason: str) -> Iterator[Transaction]:
    with config_transaction(database, ACTOR, f"{reason} (generated)") as transaction:
        transaction.time = time
        yield transaction
