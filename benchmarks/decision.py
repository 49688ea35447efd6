"""One in-process decision, against Eppo and GrowthBook, and with 10 and 1,000 experiments."""

import time

from benchmarks import peers
from tests.support.definitions import definition, snapshot

USER_IDS = [f"user-{number}" for number in range(20_000)]
ATTRIBUTES = {"country": "US"}
TARGETING = [{"attribute": "country", "op": "in", "value": peers.COUNTRIES}]
ROUNDS = 15


def ours(experiments):
    others = [definition(key=f"other-{n}", targeting=TARGETING) for n in range(experiments - 1)]
    config = snapshot(definition(key=peers.KEY, targeting=TARGETING), *others)
    for key in config.definitions:
        config.experiment(key)
    decide, clock, key = config.decide, time.time, peers.KEY
    return lambda: [decide(key, user, ATTRIBUTES, clock()).group for user in USER_IDS]


def eppo():
    assign, key = peers.eppo().get_string_assignment, peers.KEY
    return lambda: [assign(key, user, ATTRIBUTES, "none") for user in USER_IDS]


def growthbook():
    client = peers.growthbook()

    def decide(user):
        client.set_attributes({"id": user, **ATTRIBUTES})
        return client.get_feature_value(peers.KEY, "none")

    return lambda: [decide(user) for user in USER_IDS[:1_000]]


def best_microseconds(contenders):
    """Rounds are interleaved, so that a slow spell of the machine hits every contender."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            started = time.perf_counter()
            groups = run()
            best[name] = min(best[name], (time.perf_counter() - started) / len(groups) * 1e6)
            assert set(groups) == {"control", "treatment"}, name
    return best


def main():
    best = best_microseconds(
        {
            "assign, 10 experiments": ours(10),
            "assign, 1,000 experiments": ours(1_000),
            "eppo-server-sdk": eppo(),
            "growthbook": growthbook(),
        }
    )
    for name, microseconds in best.items():
        print(
            f"{name:28}{microseconds:7.3f} µs {microseconds / best['eppo-server-sdk']:6.2f}× Eppo"
        )


if __name__ == "__main__":
    main()
