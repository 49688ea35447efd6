"""Events for tests, and the sampling formula written out apart from the product's code."""

import math
import random
from datetime import UTC, datetime, timedelta

import mmh3

from tests.support.servers import answer

LONG_AGO = datetime(2010, 12, 1, tzinfo=UTC)
GROUPS = ("control", "treatment")


def samplers(size):
    kinds = ("uniform", "weighted", "recent", "users")
    return [{"key": kind, "kind": kind, "size": size} for kind in kinds]


def moment(seconds=0):
    """From now."""
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def backfill(experiment, count, days=3):
    """Events that carry a group, with refunds, zeros and missing values among them."""
    generator = random.Random(count)
    return [
        {
            "id": f"event-{n}",
            "user_id": f"user-{(user := generator.randrange(count // 4 + 1))}",
            "time": (LONG_AGO + timedelta(seconds=generator.randrange(days * 86_400))).isoformat(),
            "name": generator.choice(["view", "purchase"]),
            "value": generator.choice([None, 0, -7.5, round(generator.lognormvariate(3, 2), 2), 9]),
            "experiment": experiment,
            "group": GROUPS[user % 2],
        }
        for n in range(count)
    ]


def live(count, prefix="live", seconds=0, **fields):
    """Events of as many users, dated now."""
    time = moment(seconds)
    return [
        {"id": f"{prefix}-{n}", "user_id": f"user-{n}", "time": time, "value": n + 1} | fields
        for n in range(count)
    ]


def send(client, events):
    return answer(client.post("/v1/events", json={"events": events}))


def rank(seed, kind, event):
    key = event["user_id" if kind == "users" else "id"]
    u = ((mmh3.mmh3_x64_128_utupledigest(f"{seed}:{key}".encode())[0] >> 12) + 0.5) / 2**52
    log_weight = 0
    if kind == "weighted":
        log_weight = math.log(abs(event["value"]))
    if kind == "recent":
        log_weight = datetime.fromisoformat(event["time"]).timestamp() / 3_600 * math.log(2)
    return math.log(-math.log(u)) - log_weight


def formula_ids(seed, kind, size, events):
    """The sampled ids, sorted."""
    eligible = [event for event in events if kind != "weighted" or event["value"]]
    ranked = sorted(eligible, key=lambda event: rank(seed, kind, event))
    if kind != "users":
        return sorted(event["id"] for event in ranked[:size])
    users = list(dict.fromkeys(event["user_id"] for event in ranked))[:size]
    return sorted(event["id"] for event in events if event["user_id"] in users)


def sample(server, key, sampler="uniform", **query):
    return answer(server.admin.get(f"/v1/experiments/{key}/samples/{sampler}", params=query))


def sampled_ids(found):
    return {key: sorted(e["id"] for e in group["events"]) for key, group in found["groups"].items()}


def received(found):
    return sum(group["received"] for group in found["groups"].values())


def health(server, key, **query):
    return answer(server.admin.get(f"/v1/experiments/{key}/health", params=query))


def draw(server, key, sampler="uniform", **settings):
    body = {"sampler": sampler} | settings
    return answer(server.admin.post(f"/v1/experiments/{key}/draws", json=body), 201)
