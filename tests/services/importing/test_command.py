"""`assign import`, and the imported experiments through export, the API, the SDK and bulk jobs."""

import json
from random import Random

import pytest

from assign.sdk import Client
from assign.services.importing.importer import import_experiments
from assign.services.importing.translation import ImportOptions
from tests.support import random_flags
from tests.support.origins import (
    IDS,
    ORACLES,
    TRANSLATORS,
    from_growthbook,
    growthbook_payload,
    strategy,
    unleash_payload,
)
from tests.support.servers import answer, unique
from tests.support.tables import parse_rows, write_rows


def together(*payloads):
    return {"features": {key: f for each in payloads for key, f in each["features"].items()}}


MIXED = together(
    growthbook_payload(key="good", seed="s", coverage=0.5, condition={"country": "US"}),
    growthbook_payload(key="twin", seed="s", after=[{"force": "later"}]),
    growthbook_payload(key="bad\nline", fallbackAttribute="device"),
    {"features": {"switch": {"defaultValue": True, "rules": [{"force": False}]}}},
)


def stored(cli, store="main"):
    return {
        each["key"]: each for each in json.loads(cli("export", store=store).stdout)["experiments"]
    }


def test_the_rest_is_imported_when_some_are_refused(cli, save):
    dry = cli("import", "growthbook", save(MIXED), "--dry-run", status=1)
    assert "nothing was saved" in dry.stderr
    assert not stored(cli)
    result = cli("import", "growthbook", save(MIXED), status=1)
    assert result.stdout == dry.stdout
    assert result.stdout.splitlines() == [
        "imported good: running at 50% of traffic; groups 0 50%, 1 50%",
        '  Users outside it got "old": make that your default.',
        "  Pass these attributes: country.",
        "imported twin: running at 100% of traffic; groups 0 50%, 1 50%",
        '  Users outside it got "later": make that your default.',
        "refused bad\\nline: it is set up for sticky bucketing, and the stored assignments are not "
        "in the file; if your SDKs have no sticky bucket service, import with "
        "--without-sticky-bucketing",
        "skipped switch: it has no variations or variants",
    ]
    assert "2 imported, 1 refused, 1 skipped." in result.stderr
    assert "Error: not imported: bad\\nline" in result.stderr
    assert list(stored(cli)) == ["good", "twin"]


def test_an_import_never_changes_an_experiment(cli, save):
    file = save(unleash_payload(strategy("20")))
    cli("import", "unleash", file)
    cli("experiment", "change", "flag", "--traffic", 60)
    cli(
        "apply",
        save(
            {"format": 1, "experiments": [{"key": "own", "groups": [{"key": "a", "weight": 1}]}]},
            "own.json",
        ),
    )
    before = stored(cli)
    assert cli("import", "unleash", file).stdout.startswith("unchanged flag")
    for payload, cause in [
        (unleash_payload(strategy("30")), "refused flag: it has changed since"),
        (unleash_payload(strategy("20"), name="own"), "refused own: this key is taken"),
    ]:
        assert cause in cli("import", "unleash", save(payload), status=1).stdout
    assert stored(cli) == before


def test_a_name_that_occurs_twice_is_refused(cli, save):
    twice = {"features": unleash_payload(strategy())["features"] * 2}
    assert "several flags" in cli("import", "unleash", save(twice), status=1).stdout
    assert not stored(cli)


def test_export_and_apply_carry_the_origin(cli, save):
    uneven = growthbook_payload(key="uneven", seed="s", hashVersion=1, weights=[0.05, 0.95])
    cli("import", "growthbook", save(together(MIXED, uneven)), status=1)
    cli("apply", "-", input=cli("export").stdout, store="copy")
    cli("experiment", "change", "uneven", "--traffic", 0.4)
    exported = cli("export").stdout
    cli("apply", "-", input=exported, store="copy")
    ours, theirs = stored(cli), stored(cli, "copy")
    assert [each["phases"] for each in ours.values()] == [e["phases"] for e in theirs.values()]
    assert theirs["uneven"]["phases"][-1]["cause"] == "ramped"
    assert "already matches" in cli("apply", "-", input=exported).stderr

    reseeded = exported.replace('"seed": "s"', '"seed": "t"')
    assert "never edited" in cli("apply", "-", input=reseeded, status=1).stderr
    for edit, cause in [
        (("growthbook_v1", "growthbook_v9"), "unknown hash function"),
        (('"width": 0.05', '"width": 0.5'), "slots of its own"),
    ]:
        assert (
            cause in cli("apply", "-", input=exported.replace(*edit), store="new", status=1).stderr
        )


def import_into(server, system, payload):
    with server.database() as database:
        import_experiments(
            database, "test", TRANSLATORS[system].candidates(payload, ImportOptions())
        )
    server.settle()


@pytest.mark.parametrize("system", ORACLES)
def test_the_api_and_the_sdk_agree_with_the_origin(server, system):
    key, random = unique(), Random(3)
    if system == "growthbook":
        condition = {"text": {"$ne": "US"}, "account.plan": {"$nin": ["DE"]}}
        payload = growthbook_payload(key=key, coverage=0.3, condition=condition)
    else:
        constraint = {"contextName": "text", "operator": "NOT_IN", "values": ["US"]}
        payload = unleash_payload(strategy("30", constraints=[constraint]), name=key)
    users = random_flags.users(random)
    import_into(server, system, payload)
    assert server.change(key, traffic=80)["status"] == "running"
    raised = json.loads(json.dumps(payload).replace("0.3", "0.8").replace('"30"', '"80"'))
    expected = ORACLES[system](raised, users, key)
    assert len(set(expected)) == 3

    body = {"experiment": key, "users": [{"user_id": i, "attributes": a} for i, a in users]}
    served = answer(server.service.post("/v1/assign/batch", json=body))["assignments"]
    assert [s["group"] and (s["group"], json.dumps(s["payload"])) for s in served] == expected
    with Client(server.url, server.service.token, start_timeout=30) as client:
        local = [client.assign(key, i, attributes, expose=False).group for i, attributes in users]
    assert local == [each["group"] for each in served]


def test_the_health_page_expects_the_origins_shares(sqlite_server):
    key = unique()
    payload = growthbook_payload(key=key, hashVersion=1, weights=[0.05, 0.95], coverage=0.004)
    import_into(sqlite_server, "growthbook", payload)
    health = answer(sqlite_server.admin.get(f"/v1/experiments/{key}/health"))
    assert health["shares"] == {"0": 0.2, "1": 0.8}


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_bulk_gives_cells_the_types_of_the_conditions(cli, save, tmp_path, format):
    condition = {
        "id": {"$nin": IDS[:9]},
        "age": {"$gte": 18},
        "staff": {"$ne": True},
        "zip": {"$in": ["10001", "007"]},
        "account.plan": "pro",
        "tags": {"$elemMatch": {"$eq": "x"}},
    }
    payload, random = growthbook_payload(condition=condition), Random(2)
    usual = {"age": 18.5, "staff": False, "zip": "10001", "plan": "pro", "tags": ["y", "x"]}
    others = [{}, {}, {}, {"age": 9}, {"staff": True}, {"zip": "7"}, {"plan": "no"}, {"tags": []}]
    rows = [{"user": user_id} | usual | random.choice(others) for user_id in IDS[:100]]
    users = [(row["user"], row | {"account": {"plan": row["plan"]}}) for row in rows]
    if format == "csv":
        rows = [row | {"tags": json.dumps(row["tags"])} for row in rows]
    table = write_rows(tmp_path / f"users.{format}", rows)
    cli("import", "growthbook", save(payload), "--sdk", "python-4")

    def groups(*options):
        output = cli("bulk", "flag", table, "--id", "user", *options).stdout_bytes
        return [row["group"] or None for row in parse_rows(output)]

    expected = [found and found[0] for found in from_growthbook(payload, users)]
    assert set(expected) == {"0", "1", None}
    assert groups("--attribute", "account.plan=plan") == expected
    assert any(groups("--set", "account.plan=pro", "--set", "age=20"))
    assert not any(groups("--set", "account.plan=pro", "--set", "staff=TRUE"))


def test_bulk_agrees_with_unleash(cli, save, tmp_path):
    constraints = [
        {"contextName": "age", "operator": "NUM_GT", "value": "1000"},
        {"contextName": "beta", "operator": "IN", "values": ["true"]},
    ]
    payload = unleash_payload(strategy("70", constraints=constraints))
    rows = [{"id": user_id, "age": "1,200.5", "beta": "TRUE"} for user_id in IDS[:100]]
    cli("import", "unleash", save(payload))
    output = cli("bulk", "flag", write_rows(tmp_path / "u.csv", rows), "--id", "id").stdout_bytes
    users = [(user_id, {"age": 1200.5, "beta": True}) for user_id in IDS[:100]]
    expected = [found and found[0] for found in ORACLES["unleash"](payload, users)]
    assert [row["group"] or None for row in parse_rows(output)] == expected
