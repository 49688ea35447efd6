"""Previews beside the decisions that follow, over seeded random changes."""

import math
import random
from collections import Counter

from tests.support.servers import answer, unique

USERS = [f"user-{number}" for number in range(2_000)]
PAST, FUTURE = "2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"
# Salts are random, so the bound is wide enough never to be met by chance.
SIGMAS = 6


def fates(before, after):
    def fate(old, new):
        if old and new:
            return "staying" if old == new else "moving"
        return "leaving" if old else "entering" if new else None

    return Counter(map(fate, before, after))


def agrees(preview, before, after):
    seen = fates(before, after)
    pairs = [
        (preview[f"percent_{fate}"], seen[fate])
        for fate in ("entering", "leaving", "moving", "staying")
    ]
    pairs += [(group["percent_after"], after.count(group["key"])) for group in preview["groups"]]
    for percent, count in pairs:
        expected = len(USERS) * percent / 100
        spread = math.sqrt(expected * max(1 - percent / 100, 0))
        if abs(count - expected) > (SIGMAS * spread + 4 if spread else 0):
            return False
    return True


def random_change(generator, layer, holdout):
    weights = [{"key": key, "weight": generator.randint(1, 4)} for key in ("control", "treatment")]
    stop = {"status": "stopped", "winner": generator.choice([None, "control", "treatment"])}
    return generator.choice(
        [
            {"traffic": generator.choice([0, 20, 50, 100])},
            {"groups": weights},
            {"status": "running"},
            {"status": "running", "end_at": None},
            {"status": "archived"},
            stop,
            stop | {"holdout": holdout},
            {"end_at": generator.choice([PAST, FUTURE])},
            {"layer": generator.choice([None, layer])},
            {"holdout": generator.choice([None, holdout])},
        ]
    )


def test_previews_agree_with_the_decisions_that_follow(sqlite_server):
    server, generator, layer, holdout = sqlite_server, random.Random(9), unique(), unique()
    answer(server.admin.post("/v1/layers", json={"key": layer}), 201)
    answer(server.admin.post("/v1/holdouts", json={"key": holdout, "traffic": 30}), 201)
    key = server.create(traffic=50)["key"]
    before, seen = server.groups(key, USERS), Counter()
    for _ in range(80):
        change = random_change(generator, layer, holdout)
        preview = answer(server.admin.post(f"/v1/experiments/{key}/preview", json=change))
        server.change(key, **change, confirm_moves=preview["needs_confirmation"])
        after = server.groups(key, USERS)
        assert agrees(preview, before, after), (change, preview, fates(before, after))
        seen += fates(before, after)
        before = after
    assert len(seen) == 5


def test_that_comparison_rejects_a_preview_that_ignores_the_end_time(sqlite_server):
    key = sqlite_server.create(status="draft")["key"]
    start = {"status": "running"}
    preview = answer(sqlite_server.admin.post(f"/v1/experiments/{key}/preview", json=start))
    sqlite_server.change(key, **start, end_at=PAST)
    assert not agrees(preview, [None] * len(USERS), sqlite_server.groups(key, USERS))
