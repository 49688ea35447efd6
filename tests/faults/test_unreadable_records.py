"""Records that a newer release stored, written here straight into the tables."""

import json

import pytest

from assign.store.access.tokens import tokens
from assign.store.config.history import changes
from assign.store.config.records import config_items
from tests.support.admin import person
from tests.support.events import live, moment, send
from tests.support.servers import HALVES, Server, answer
from tests.support.waiting import eventually


@pytest.fixture
def own_server(tmp_path, database_url):
    with Server(tmp_path, database_url) as server:
        yield server


def from_the_future(server, kind, key):
    """Gives a record a new field, as a change of its own. Returns what is stored."""
    with server.database() as database, database.write() as connection:
        row = connection.execute(config_items.select().filter_by(kind=kind, key=key)).one()
        document = row.document | {"bandit": True}
        update = config_items.update().filter_by(kind=kind, key=key)
        connection.execute(update.values(document=document, config_version=2**52))
    return document


def reason(server, key):
    return answer(server.service.post("/v1/assign", json={"experiment": key, "user_id": "u"}))[
        "reason"
    ]


def test_an_unreadable_experiment_stops_nothing_else(own_server):
    server, admin = own_server, own_server.admin
    leaked = server.client("service", "leaked")
    answer(admin.post("/v1/layers", json={"key": "page"}), 201)
    answer(admin.post("/v1/holdouts", json={"key": "held", "traffic": 0}), 201)
    server.create(key="newer", layer="page", holdout="held", traffic=60)
    server.create(key="other", layer="page", traffic=10)
    assert reason(server, "newer") in ("assigned", "outside_layer")
    stored = from_the_future(server, "experiment", "newer")

    server.cli("token", "revoke", "leaked")
    eventually(lambda: leaked.get("/v1/config").status_code == 401)
    server.change("other", status="paused")
    server.stop()
    server.start()
    assert (reason(server, "other"), reason(server, "newer")) == ("paused", "unsupported")

    listed = answer(admin.get("/v1/experiments"))
    assert [each["key"] for each in listed["experiments"]] == ["other"]
    problem = {"kind": "experiment", "key": "newer", "problem": "unknown field bandit"}
    assert listed["unreadable"] == [problem]
    assert "newer unreadable" in " ".join(server.cli("experiment", "list").stdout.split())
    editor = person(server, "editor")
    for page in ("/", "/layers/page"):
        assert "The experiment newer is unreadable" in editor.get(page).text
    assert "30% of the traffic is free" in editor.get("/layers/page").text

    for refused in (
        admin.patch("/v1/experiments/newer", json={"revision": 1, "name": "Lost"}),
        admin.post("/v1/experiments", json={"key": "newer", "groups": HALVES}),
        admin.patch("/v1/experiments/other", json={"revision": 2, "traffic": 41}),
        admin.patch("/v1/holdouts/held", json={"revision": 1, "traffic": 5}),
        admin.delete("/v1/holdouts/held"),
    ):
        assert (refused.status_code, "newer" in refused.text) == (409, True)
    exported = server.cli("export")
    assert json.loads(exported.stdout)["experiments"][0] == stored
    assert "'newer' is unreadable" in exported.stderr


def test_an_unreadable_layer_holdout_token_or_history_row_stops_nothing_else(tmp_path):
    with Server(tmp_path) as server:
        admin, odd = server.admin, server.client("service", "odd")
        answer(admin.post("/v1/layers", json={"key": "page"}), 201)
        answer(admin.post("/v1/holdouts", json={"key": "held", "traffic": 0}), 201)
        server.create(key="member", layer="page", holdout="held")
        server.change("member", name="Second")
        server.change("member", name="Third")
        server.create(key="damaged")
        from_the_future(server, "layer", "page")
        from_the_future(server, "holdout", "held")
        with server.database() as database, database.write() as connection:
            connection.exec_driver_sql(
                "UPDATE config_items SET document = '{' WHERE key = 'damaged'"
            )
            connection.execute(tokens.update().filter_by(name="odd").values(role="auditor"))
            for row in connection.execute(changes.select().filter_by(key="member")).all():
                after = row.after | {"bandit": True, "samplers": [{"key": "new-shape"}]}
                connection.execute(changes.update().filter_by(id=row.id).values(after=after))
        server.stop()
        server.start()

        send(server.service, live(20, seconds=1))
        assert odd.get("/v1/config").status_code == 403
        assert "unreadable" in server.cli("token", "list").stdout
        server.cli("token", "revoke", "odd")
        server.change("member", status="paused")
        assert (reason(server, "member"), reason(server, "damaged")) == ("paused", "unsupported")
        assert answer(admin.get("/v1/layers"))["unreadable"][0]["key"] == "page"
        assert answer(admin.get("/v1/holdouts"))["unreadable"][0]["key"] == "held"
        visitor = person(server, "admin")
        for page in ("/layers", "/holdouts", "/tokens", "/history", "/experiments/member/history"):
            shown = visitor.get(page)
            assert (shown.status_code, "unreadable" in shown.text.lower()) == (200, True), page
        for page in ("/experiments/member/edit", "/experiments/member", "/lookup?user_id=u"):
            assert visitor.get(page).status_code == 200, page


def test_reports_for_an_unreadable_experiment_are_sent_again_and_count_once(tmp_path):
    with Server(tmp_path) as server:
        keys = [server.create(key=key)["key"] for key in ("newer", "other")]
        time = moment()
        reports = [
            {"experiment": k, "user_id": "u", "group": "control", "time": time} for k in keys
        ]
        batches = {"exposures": reports, "events": [r | {"id": r["experiment"]} for r in reports]}

        def statuses():
            return {
                server.service.post(f"/v1/{k}", json={k: v}).status_code for k, v in batches.items()
            }

        def counts(key):
            sample = answer(server.admin.get(f"/v1/experiments/{key}/samples/uniform"))
            health = answer(server.admin.get(f"/v1/experiments/{key}/health"))
            return health["users"]["control"], sample["groups"]["control"]["received"]

        stored = from_the_future(server, "experiment", "newer")
        server.token("service")
        server.settle()
        assert (statuses(), counts("other")) == ({503}, (1, 1))
        del stored["bandit"]
        with server.database() as database, database.write() as connection:
            connection.execute(config_items.update().filter_by(key="newer").values(document=stored))
        server.token("service")
        server.settle()
        assert (statuses(), counts("newer"), counts("other")) == ({200}, (1, 1), (1, 1))


def test_a_damaged_history_row_or_an_unknown_role_stops_nothing_else(tmp_path):
    with Server(tmp_path) as server:
        visitor, odd = person(server, "admin"), person(server, "editor")
        server.create(key="member")
        for name in ("Second", "Third", "Fourth"):
            server.change("member", name=name)
        with server.database() as database, database.write() as connection:
            connection.exec_driver_sql("UPDATE accounts SET role = 'auditor' WHERE role = 'editor'")
            rows = connection.execute(changes.select().filter_by(key="member")).all()
            for row, damage in zip(rows, ['{"user-4711', "[]", "{}"], strict=False):
                connection.exec_driver_sql(
                    "UPDATE changes SET after = ? WHERE id = ?", (damage, row.id)
                )
        send(server.service, live(20, seconds=1))
        for page in ("/people", "/history", "/experiments/member/history", "/lookup?user_id=u"):
            assert visitor.get(page).status_code == 200, page
        assert odd.get("/").status_code == 403
        assert "unreadable" in server.cli("account", "list").stdout
        assert "user-4711" in server.admin.get("/v1/history").text
        server.cli("erase", "user-4711")
        assert "user-4711" not in server.admin.get("/v1/history").text
