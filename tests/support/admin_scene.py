"""A store in which every admin page has something to show."""

from datetime import UTC, datetime, timedelta

from assign.sdk import Client
from tests.support.admin import invitation_url
from tests.support.servers import HALVES, answer

TARGETING = [
    {"attribute": "country", "op": "in", "value": ["US", "DE"]},
    {
        "any": [
            {"attribute": "app", "op": "version_gte", "value": "2.1"},
            {"attribute": "beta", "op": "exists"},
        ]
    },
]
LONG_KEY = "k" * 128
EMPTY_PAGES = [
    "",
    "new-experiment",
    "lookup",
    "layers",
    "holdouts",
    "metrics",
    "history?kind=layer",
]
FULL_PAGES = [
    "",
    "?q=nothing+like+this",
    "experiments/checkout",
    "experiments/checkout/edit",
    "experiments/checkout/qa?user=user-7&attribute.country=US&attribute.app=2.10",
    "experiments/checkout/history",
    "experiments/checkout/code",
    "experiments/checkout/ramp",
    "experiments/checkout/reweight",
    "experiments/checkout/restart",
    "experiments/ranking/health",
    "experiments/pricing/health",
    "experiments/banner/health",
    "experiments/new",
    "experiments/new/health",
    "experiments/new/qa",
    "experiments/emails",
    f"experiments/{LONG_KEY}",
    f"experiments/{LONG_KEY}/stop",
    "experiments/absent",
    "lookup?user_id=user-0&attributes=country%3DUS",
    "layers",
    "layers/cart",
    "layers/cart/edit",
    "holdouts",
    "holdouts/quarter",
    "holdouts/quarter/edit",
    "holdouts/quarter/results",
    "new-holdout",
    "metrics",
    "metrics/revenue",
    "metrics/revenue/edit",
    "history",
    "calculator",
    "people",
    "tokens",
    "webhooks",
    "new-webhook",
    "account",
]


def expose(sender, key, user_ids, groups, days=12):
    """Spread over the last `days`."""
    now = datetime.now(UTC)
    exposures = [
        {
            "experiment": key,
            "user_id": user_id,
            "group": group,
            "time": (now - timedelta(days=days * (index % 97 / 97) ** 1.5)).isoformat(),
        }
        for index, (user_id, group) in enumerate(zip(user_ids, groups, strict=True))
        if group
    ]
    assert not answer(sender.post("/v1/exposures", json={"exposures": exposures}))["rejected"]


def fill(server):
    admin, users = server.admin, [f"user-{number}" for number in range(2_400)]
    answer(admin.post("/v1/layers", json={"key": "cart", "description": "Cart and payment"}), 201)
    answer(admin.post("/v1/holdouts", json={"key": "quarter", "traffic": 5}), 201)
    revenue = {"key": "revenue", "name": "Revenue", "kind": "sum", "event": "purchase"}
    limits = {"filters": TARGETING[:1], "window_seconds": 604_800, "cap_percentile": 99}
    answer(admin.post("/v1/metrics", json=revenue | limits), 201)
    server.create(
        key="checkout",
        metrics=[{"key": "revenue", "role": "goal"}],
        name="One-page checkout",
        owner="Payments team",
        hypothesis="With the address and the card on one page, fewer people give up halfway.",
        groups=[HALVES[0], HALVES[1] | {"name": "One page", "payload": {"steps": 1}}],
        traffic=20,
        layer="cart",
        holdout="quarter",
        targeting=TARGETING,
        overrides={"qa-1": "treatment", "007": "control"},
    )
    server.change("checkout", traffic=40, reason="No errors after two days")
    server.create(key="new", name="Saved carts", status="draft", traffic=25, layer="cart")
    server.create(key="emails", name="Reminder emails", owner="Growth team")
    server.change("emails", status="stopped", winner="treatment", conclusion="More people return.")

    thirds = [{"key": key, "weight": 1} for key in ("control", "by-price", "by-rating")]
    server.create(key="ranking", name="Search ranking", owner="Search team", groups=thirds)
    expose(server.service, "ranking", users, server.groups("ranking", users))
    with Client(server.url, server.service.token, start_timeout=20) as client:
        client.assign("ranking", "user-0")

    server.create(key="pricing", name="Annual plan first", owner="Growth team")
    groups = server.groups("pricing", users)
    lossy = [None if g == "treatment" and n % 2 else g for n, g in enumerate(groups)]
    expose(server.service, "pricing", users, lossy)

    server.create(key="banner", name="Free shipping banner", owner="Storefront team")
    groups = server.groups("banner", users)
    expose(server.service, "banner", users, groups)
    wrong = ["control" if group == "treatment" else "treatment" for group in groups[:30]]
    expose(server.client("service", "ios-app"), "banner", users[:30], wrong)
    long = [{"key": f"{n}{'G' * 100}", "weight": 1, "payload": "p" * 300} for n in range(10)]
    server.create(key=LONG_KEY, name="N" * 200, owner="O" * 200, groups=long, status="paused")
    invitation_url(server, "reviewer", "reviewer@example.com")
