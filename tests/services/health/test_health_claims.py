"""Health sees what was refused or is still on its way, and claims no more than it has checked."""

import fcntl
import json
import os
import random
import time

import pytest

from assign.audit import srm_test
from tests.support.events import health, live, moment, send
from tests.support.exposures import answer_decision
from tests.support.servers import Server, answer, unique
from tests.support.waiting import eventually


def report(client, key, groups, time):
    exposures = [
        {"experiment": key, "user_id": user, "group": group, "time": time}
        for user, group in groups.items()
    ]
    return answer(client.post("/v1/exposures", json={"exposures": exposures}))


def true_groups(server, key, count):
    users = [f"{key}-{n}" for n in range(count)]
    return dict(zip(users, server.groups(key, users), strict=True))


def spool_file(server, lines):
    """As a worker that was killed leaves it."""
    store_id = answer(server.service.get("/v1/config"))["store_id"]
    folder = server.data_dir / "spool" / store_id
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "new").write_bytes(b"".join(line + b"\n" for line in lines))
    return folder / "new", folder / "left.v1.jsonl"


def spool_line(server, key):
    version = answer(server.readiness())["config_version"]
    now = int(time.time() * 1e6)
    return lambda user, time=now: json.dumps([key, 1, "control", version, user, time]).encode()


def test_refused_reports_are_counted_once_with_their_sender_and_erasable_examples(server):
    key, time = server.create()["key"], moment()
    ios = server.client("service", name := unique("ios"))
    groups = true_groups(server, key, 4_000)
    misspelt = [user for user, group in groups.items() if group == "treatment"][:1_000]
    groups |= dict.fromkeys(misspelt, "Treatment")
    report(ios, key, groups, time)
    report(ios, key, dict(list(groups.items())[:500]), time)
    found = health(server, key)
    assert found["refused_reports"] == 1_000
    [sender] = found["refusal_senders"]
    assert (sender["token_name"], sender["code"]) == (name, "unknown_group")
    assert "'Treatment'" in found["refusal_examples"][0]["message"]

    bad = [{"group": "Control"}, {"value": "much"}, {"experiment": key.upper()}, {"user_id": []}]
    events = [event | fault for event, fault in zip(live(4, experiment=key), bad, strict=True)]
    for batch in (events, events, events[:1]):
        assert send(ios, batch)["accepted"] == 0
    assert answer(server.admin.get("/v1/health"))["experiments"][key]["refused_reports"] == 1_004

    assert misspelt[0] in str(health(server, key))
    assert server.admin.post("/v1/erasures", json={"user_id": misspelt[0]}).is_success
    report(server.service, key, {misspelt[0]: "Treatment"}, moment(1))
    assert f"'{misspelt[0]}'" not in str(health(server, key))


def test_health_says_how_large_a_loss_it_could_not_have_seen(sqlite_server):
    server, key = sqlite_server, sqlite_server.create()["key"]
    groups = true_groups(server, key, 1_600)
    for group, count in (("control", 582), ("treatment", 495)):
        users = [user for user in groups if groups[user] == group][:count]
        report(server.service, key, dict.fromkeys(users, group), moment())
    found = health(server, key)
    assert not found["srm"]["alarm"]
    assert 1 - 495 / 582 < found["unseen_loss"] < 0.35


@pytest.mark.parametrize(("users", "shares"), [(1_077, [1, 1]), (50_000, [1, 4, 5])])
def test_the_stated_loss_raises_the_alarm_nine_times_in_ten_and_half_of_it_seldom(users, shares):
    from assign.stats.srm import unseen_loss

    def alarm_rate(loss):
        generator, weights = random.Random(1), [shares[0] * (1 - loss), *shares[1:]]
        alarms = 0
        for _ in range(500):
            counts, left = [], users
            for n, weight in enumerate(weights):
                part = weight / sum(weights[n:])
                counts.append(
                    round(generator.gauss(left * part, (left * part * (1 - part)) ** 0.5))
                )
                left -= counts[-1]
            alarms += srm_test(counts, shares).alarm
        return alarms / 500

    loss = unseen_loss(users, shares)
    assert 0.85 < alarm_rate(loss) < 0.95
    assert alarm_rate(loss / 2) < 0.2
    assert unseen_loss(3, shares) == unseen_loss(users, [1, 0]) == 1


def test_clients_that_are_too_old_or_whose_token_is_revoked_are_named(sqlite_server):
    dated = [{"attribute": "joined", "op": "after", "value": "2025-07-17"}]
    key, name = sqlite_server.create(targeting=dated)["key"], unique("shop")
    shop = sqlite_server.client("service", name)
    about = {"id": name, "sequence": 1, "name": name, "host": "web-1", "version": "0.1.0"}
    assert shop.post("/v1/clients", json=about).is_success

    def seen():
        return [c for c in health(sqlite_server, key)["clients"] if c["name"] == name]

    assert eventually(seen)[0]["too_old"]
    assert health(sqlite_server, key)["has_too_old_clients"]
    assert not health(sqlite_server, sqlite_server.create()["key"])["has_too_old_clients"]
    about |= {"sequence": 2, "version": "0.2.0+dates"}
    assert shop.post("/v1/clients", json=about).is_success
    eventually(lambda: [(c["version"], c["too_old"]) for c in seen()] == [("0.2.0", False)])
    assert sqlite_server.admin.delete(f"/v1/tokens/{name}").is_success
    assert seen()[0]["state"] == "revoked"
    # Or it would be too old for other tests' experiments.
    closed = about | {"sequence": 3, "closed": True}
    assert sqlite_server.service.post("/v1/clients", json=closed).is_success
    eventually(lambda: seen()[0]["state"] == "closed")


def test_no_line_jams_the_spool(server):
    key = server.create()["key"]
    line, victim = spool_line(server, key), unique()
    before = answer(server.readiness()).get("set_aside_lines", 0)
    bad = [line(victim, "noon"), line("far", 2**70), line("\ud800"), line("x" * 9_000)]
    if server.database_url:
        bad.append(line("nul\0"))
    written, name = spool_file(server, [line("first"), *bad, b"\0" * 99 + line("last")])
    written.rename(name)
    eventually(lambda: not name.exists())
    found = health(server, key)
    assert (found["users"]["control"], found["set_aside_exposures"]) == (2, len(bad))
    eventually(lambda: answer(server.readiness())["set_aside_lines"] == before + len(bad))

    def kept():
        with server.database() as database, database.read() as connection:
            return str(connection.exec_driver_sql("SELECT line FROM set_aside_lines").all())

    assert victim in kept()
    assert server.admin.post("/v1/erasures", json={"user_id": victim}).is_success
    assert victim not in kept()


def test_a_spool_that_cannot_be_read_shows_in_readiness_and_health(sqlite_server):
    server, key = sqlite_server, sqlite_server.create()["key"]
    written, name = spool_file(server, [spool_line(server, key)("user")])
    unreadable = name.with_name("folder.v1.jsonl")
    unreadable.mkdir()
    try:
        written.rename(name)
        eventually(lambda: answer(server.readiness())["problems"] == ["spool"])
        found = health(server, key)
        assert (found["users"]["control"], found["behind"]) == (1, True)
    finally:
        unreadable.rmdir()
    eventually(server.is_well)


def test_an_export_is_complete_or_says_that_another_replica_is_behind(postgres, tmp_path):
    url = postgres.create_database()
    with Server(tmp_path / "a", url) as busy, Server(tmp_path / "b", url) as asked:
        key = busy.create()["key"]
        path, admin = f"/v1/experiments/{key}/exposures", asked.admin
        users = [{"user_id": n} for n in range(5_000)]
        burst = {"experiment": key, "users": users, "expose": True}
        answer(busy.service.post("/v1/assign/batch", json=burst))
        export = admin.get(path)
        assert len(export.text.splitlines()) == 1 + 5_000
        assert export.headers["assign-complete"] == "true"

        written, name = spool_file(busy, [spool_line(busy, key)("waiting")])
        with written.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # As if its worker were still writing.
            written.rename(name)
            partial = admin.get(path, params={"allow_behind": "true"})
            assert partial.headers["assign-complete"] == "false"
            busy.kill()
        assert health(asked, key)["behind"]
        assert answer(admin.get(path), 503)["error"]["code"] == "behind"
        busy.start()
        eventually(lambda: "waiting" in admin.get(path).text)
        busy.stop()
        assert not health(asked, key)["behind"]


def test_the_spool_is_synced_while_it_cannot_drain(create, new_worker, monkeypatch):
    create()
    worker, synced = new_worker(), set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    answer_decision(worker, "checkout", "user", time.time())
    [path] = worker.exposures.files()
    try:
        with path.open() as file, worker.database.write() as connection:
            if not worker.database.is_sqlite:
                connection.exec_driver_sql("LOCK TABLE first_exposures")
            worker.exposures.start()
            wanted = {os.fstat(file.fileno()).st_ino, path.parent.stat().st_ino}
            eventually(lambda: wanted <= synced, 10)
    finally:
        worker.exposures.stop()
