import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from threading import Barrier

import pytest

from assign.errors import Unavailable
from assign.server.background import Background
from assign.server.worker import Worker
from assign.services.reviews import reviews, standing
from assign.settings import Settings
from assign.store.reviews import standing as store
from tests.support.reviews import GROUPS, Draw, experiment_with_events
from tests.support.servers import answer
from tests.support.stores import Store
from tests.support.waiting import eventually

WEEK = timedelta(weeks=1)


def set_up(server, key, **settings):
    """It starts next week, so that the server's own task leaves it alone."""
    body = {"sampler": "uniform", "size": 2, "starts_on": str(today() + WEEK)} | settings
    return server.admin.post(f"/v1/experiments/{key}/standing-reviews", json=body)


def today():
    return datetime.now(UTC).date()


def at(day, minutes):
    return datetime.combine(day, time(), UTC) + timedelta(minutes=minutes)


def weeks(server, made, client=None):
    return answer((client or server.admin).get(f"/v1/standing-reviews/{made['id']}/weeks"))["weeks"]


def draws_of(server, key):
    return answer(server.admin.get(f"/v1/experiments/{key}/draws"))["draws"]


def test_a_week_is_frozen_once_by_one_of_many_and_survives_a_failure(server, monkeypatch):
    yesterday = at(today(), -720)
    key = experiment_with_events(server, 3, time=yesterday.isoformat())
    # This draw covers yesterday, and is not yet due for the server itself.
    due = today() + timedelta(days=2)
    weekday = standing.WEEKDAYS[due.weekday()]
    made = answer(set_up(server, key, weekday=weekday, starts_on=None, title="Tone"), 201)
    assert made["next_draw_on"] == str(due)
    real_add, real_freeze, together = store.add_week, reviews.freeze, Barrier(3, timeout=30)

    def fail(*arguments, **outcome):
        raise Unavailable("the database went away")

    def freeze_together(*arguments):
        together.wait()
        return real_freeze(*arguments)

    with server.database() as database:
        standing.freeze_due(database, at(due, 59))
        monkeypatch.setattr(store, "add_week", fail)
        with pytest.raises(Unavailable):
            standing.freeze_due(database, at(due, 60))
        assert draws_of(server, key) == []

        monkeypatch.setattr(store, "add_week", real_add)
        monkeypatch.setattr(reviews, "freeze", freeze_together)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(standing.freeze_due, [database] * 3, [at(due, 60)] * 3))
    answer(server.admin.post(f"/v1/standing-reviews/{made['id']}/end"))

    [draw], [week] = draws_of(server, key), weeks(server, made)
    manifest = answer(server.admin.get(f"/v1/draws/{draw['id']}"))
    assert (week["draw_id"], draw["events"], draw["actor"]) == (draw["id"], 4, "standing review")
    days = [str(due - WEEK), str(due - timedelta(days=1))]
    assert [manifest["from"], manifest["to"]] == [week["first_day"], week["last_day"]] == days
    review = answer(server.admin.get(f"/v1/draws/{draw['id']}/review"))
    assert review["title"] == f"Tone, week of {days[0]}"
    answer(server.admin.post(f"/v1/draws/{draw['id']}/close"))


def test_whoever_loses_a_week_to_another_goes_on_with_the_next(tmp_path, monkeypatch):
    start, real = today() - 2 * WEEK + timedelta(days=2), standing._freeze_week
    weekday = standing.WEEKDAYS[start.weekday()]
    new = standing.NewStanding(sampler="uniform", size=1, weekday=weekday, starts_on=start)
    monkeypatch.setattr(standing, "_freeze_week", lambda *week: (real(*week), real(*week)))
    with closing(Store(tmp_path)) as own:
        own.create()
        made = standing.create_standing(own.database, "test", "checkout", new)
    assert made.next_draw_on == start + 2 * WEEK


def test_a_replica_that_starts_after_downtime_freezes_each_missed_week_from_its_own_days(
    sqlite_server, tmp_path, monkeypatch
):
    server, last_due = sqlite_server, today() - timedelta(days=1)
    key = experiment_with_events(server, 1, time=at(last_due - 2 * WEEK, -1).isoformat())
    made = answer(set_up(server, key, weekday=standing.WEEKDAYS[last_due.weekday()]), 201)
    with server.database() as database, database.write() as connection:
        planned = date.fromisoformat(made["next_draw_on"])
        assert store.advance(connection, made["id"], planned, last_due - 2 * WEEK)
    monkeypatch.setattr(standing, "CHECK_SECONDS", 0.05)
    replica = Background(Worker(Settings(data_dir=tmp_path, database_url=str(database.engine.url))))
    replica.start()
    try:
        eventually(lambda: len(weeks(server, made)) == 3)
    finally:
        replica.stop()
    found = weeks(server, made)
    assert [week["state"] for week in found] == ["no_draw", "no_draw", "open"]
    assert [week["first_day"] for week in found] == [str(last_due - n * WEEK) for n in (1, 2, 3)]
    assert "no events" in found[0]["problem"]


def test_a_blind_weeks_rates_appear_only_once_it_is_closed(server, reviewers):
    due = today() - timedelta(days=1)
    key = experiment_with_events(server, 2, time=at(due, -1).isoformat())
    schedule = {"weekday": standing.WEEKDAYS[due.weekday()], "starts_on": str(due)}
    made, reviewer = answer(set_up(server, key, **schedule), 201), reviewers(server)[0]
    answer(server.admin.post(f"/v1/standing-reviews/{made['id']}/end"))
    draw = Draw.of(server, weeks(server, made)[0]["draw_id"])
    draw.work(reviewer, lambda event: ["OK", "Problem"][event["g"]])
    for client in (reviewer, server.admin):
        assert not [group for group in GROUPS if group in json.dumps(weeks(server, made, client))]
    draw.close()
    Draw(server, experiment_with_events(server, 2))  # Other events, with the same ids.
    [week] = weeks(server, made, reviewer)
    assert week["rates"] == draw.get("report")["results"]["rates"]
    assert [rate["rate"]["value"] for rate in week["rates"][:2]] == [1, 0]

    again = Draw(server, key)
    assert weeks(server, made, reviewer)[0]["rates"] is None
    answer(server.admin.delete(f"/v1/experiments/{key}/results/sums"))
    again.close()
    assert weeks(server, made, reviewer) == [week]
    looks = [look["opened"] for look in again.get("report")["looks"]]
    assert f"DELETE /v1/experiments/{key}/results/sums" in looks


def test_it_is_checked_changed_by_revision_and_ended_for_good(server):
    key = experiment_with_events(server, 1)
    for field, bad in [
        ("sampler", "absent"),
        ("size", 51),
        ("weekday", "someday"),
        ("starts_on", "9999-12-31"),
        ("starts_on", "2025-03-02"),
        ("verdicts", ["Yes", "yes"]),
    ]:
        assert answer(set_up(server, key, **{field: bad}), 422)["error"]["field"].startswith(field)
    made = answer(set_up(server, key, instructions="Ask usr-7f3a9c first"), 201)
    path = f"/v1/standing-reviews/{made['id']}"
    changed = answer(server.admin.patch(path, json={"revision": 1, "size": 5}))
    assert changed == made | {"revision": 2, "size": 5}
    assert server.admin.patch(path, json={"revision": 1, "size": 6}).status_code == 409

    assert server.admin.post("/v1/erasures", json={"user_id": "usr-7f3a9c"}).is_success
    ended = answer(server.admin.post(f"{path}/end"))
    assert "usr-7f3a9c" not in ended["instructions"]
    assert answer(server.admin.patch(path, json={"revision": 2}), 409)["error"]["code"] == "ended"
    with server.database() as database:
        standing.freeze_due(database, at(today() + 3 * WEEK, 0))
    assert weeks(server, made) == []
    listed = answer(server.admin.get(f"/v1/experiments/{key}/standing-reviews"))
    assert listed == {"standing_reviews": [ended]}
