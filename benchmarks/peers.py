"""The peers' clients, each set up with two groups and one `in` condition on `country`."""

import json

import eppo_client
from eppo_client.assignment_logger import AssignmentLogger
from growthbook import GrowthBook

KEY = "checkout"
COUNTRIES = ["US", "DE"]


def eppo():
    def split(name, start, end):
        shard = {"salt": "salt", "ranges": [{"start": start, "end": end}]}
        return {"variationKey": name, "shards": [shard]}

    condition = {"attribute": "country", "operator": "ONE_OF", "value": COUNTRIES}
    flag = {
        "key": KEY,
        "enabled": True,
        "variationType": "STRING",
        "variations": {name: {"key": name, "value": name} for name in ("control", "treatment")},
        "totalShards": 10_000,
        "allocations": [
            {
                "key": "experiment",
                "rules": [{"conditions": [condition]}],
                "splits": [split("control", 0, 5_000), split("treatment", 5_000, 10_000)],
                "doLog": False,
            }
        ],
    }
    flags = {
        "createdAt": "2026-01-01T00:00:00Z",
        "format": "SERVER",
        "environment": {"name": "benchmark"},
        "flags": {KEY: flag},
    }
    # With no poll interval the client makes no request.
    config = eppo_client.ClientConfig(
        api_key="unused",
        assignment_logger=AssignmentLogger(),
        poll_interval_seconds=None,
        initial_configuration=eppo_client.Configuration(
            flags_configuration=json.dumps(flags).encode()
        ),
    )
    return eppo_client.init(config)


def growthbook():
    rule = {"condition": {"country": {"$in": COUNTRIES}}, "variations": ["control", "treatment"]}
    return GrowthBook(features={KEY: {"defaultValue": "none", "rules": [rule]}})
