import time
from datetime import UTC, datetime, timedelta

import pytest
from structlog.testing import capture_logs

from assign.audit.events.event import read_event
from assign.audit.events.replay import Redraw
from assign.errors import Invalid
from assign.services.config.history import HistoryQuery, read_history
from assign.services.data import retention
from assign.services.data.retention import Pruner
from assign.services.samples.draws import draw_samples
from assign.store.data import retention as retention_tables
from tests.support.events import LONG_AGO, backfill, live, moment, samplers
from tests.support.servers import HALVES, Server
from tests.support.stores import contents, documented
from tests.support.waiting import eventually

DAY = 86_400
OLD = LONG_AGO.isoformat()
DRAW_TABLES = ("draws", "draw_events", "reviews", "review_items", "review_verdicts")


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    monkeypatch.setattr(retention, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(retention_tables, "PAGE_ROWS", 7)


@pytest.fixture
def clock(monkeypatch):
    """The pruner's own, which stands still unless it is moved on by some days."""
    now = time.time()

    def set_days(days):
        monkeypatch.setattr(retention, "_today", lambda: int(now) // DAY + days)
        return datetime.fromtimestamp((int(now) // DAY + days) * DAY, UTC)

    set_days(0)
    return set_days


def pruner(store, exposures=None, samples=None):
    days = {"keep_exposures_days": exposures, "keep_samples_days": samples}
    return Pruner(store.database, store.settings.model_copy(update=days))


def users(count, prefix="user"):
    return [f"{prefix}-{n}" for n in range(count)]


def counts(health):
    return health.users, health.days, health.srm, health.users_in_several_groups, health.mismatches


def test_it_is_off_by_default(new_store, shell):
    store = new_store()
    store.fill()
    before = contents(store.database)
    assert not any(store.worker.pruner.prune("test").values())
    assert "ASSIGN_KEEP_SAMPLES_DAYS" in shell("assign store prune", status=1).stderr
    assert contents(store.database) == before


def test_old_days_go_whole_and_stay_gone_while_draws_are_untouched(store, clock):
    store.create(samplers=samplers(5))
    edge = clock(0) - timedelta(days=30)
    old, kept = backfill("checkout", 60), live(40, experiment="checkout", group="control")
    old[0]["time"] = (edge - timedelta(microseconds=1)).isoformat()
    kept[0]["time"] = edge.isoformat()
    store.send([*old, *kept, old[1] | {"id": "refused", "group": "absent"}])
    manifest = store.draw()
    store.review(manifest.id, limit=3)
    drawn, recent = draw_samples(store.database, manifest.id), store.sample(first=edge.date())
    before = contents(store.database)

    assert pruner(store, samples=30).prune("test")["reservoirs"] == 4 * (3 * 2 + 1)

    after = contents(store.database)
    assert [after[table] for table in DRAW_TABLES] == [before[table] for table in DRAW_TABLES]
    assert draw_samples(store.database, manifest.id) == drawn
    assert "event-" not in str(after["events"] + after["refused_events"])
    late = store.send([old[2] | {"id": "late"}, old[0]])
    assert [rejection.code for rejection in late.rejected] == ["too_old"] * 2
    assert store.send([kept[0]]).accepted == 1
    assert contents(store.database)["reservoir_parts"] == after["reservoir_parts"]
    everything = store.sample()
    assert everything.groups["control"].events == recent.groups["control"].events
    assert everything.pruned_before == edge.date()
    assert store.sample(first=edge.date()).pruned_before is None

    later = store.draw()
    redraw = Redraw()
    redraw.add(later, list(map(read_event, old + kept)))
    assert (later.first, redraw.differences(later)) == (edge.date(), [])
    with pytest.raises(Invalid, match="retention has deleted"):
        store.draw(last=LONG_AGO.date())
    pruner(store, samples=10_000).prune("test")
    assert store.send([old[0]]).accepted == 0


def test_a_pruning_that_stops_midway_shows_no_partial_day(store):
    store.create(samplers=samplers(5))
    store.send(backfill("checkout", 60))
    stopped = pruner(store, samples=30)
    stopped.stop()
    assert stopped.prune("test")["reservoirs"] == 1
    assert not any(group.received or group.events for group in store.sample().groups.values())
    assert pruner(store, samples=30).prune("test")["reservoirs"] == 23


def test_a_pruned_user_who_returns_is_not_counted_again(store):
    store.create()
    store.expose(users(30), OLD)
    store.expose(users(3), OLD, wrongly=True)
    store.expose(users(10, "new"), moment())
    before = store.health()

    assert pruner(store, exposures=30).prune("test")["exposures"] == 33

    assert "user-" not in str(contents(store.database))
    assert store.exposed() == set(users(10, "new"))
    store.expose(users(30), moment())
    store.expose(users(3), OLD, wrongly=True)
    store.answer("user-9", time.time())
    after = store.health()
    assert counts(after) == counts(before)
    assert (after.pruned_exposures, after.late_users) == (33, 0)
    store.expose(["user-20"], moment(), wrongly=True)
    store.expose(["stranger"], moment())
    after = store.health()
    assert (sum(after.users.values()), after.users_in_several_groups) == (45, 4)


@pytest.mark.parametrize(
    "ending",
    [
        {"status": "stopped"},
        {"groups": [HALVES[0] | {"weight": 49}, HALVES[1]], "confirm_moves": True},
    ],
    ids=["stopped", "next phase"],
)
def test_a_phase_that_is_long_over_keeps_only_its_counts(store, clock, ending):
    store.create()
    store.expose(users(20), OLD)
    group = store.decide("user-0").group
    store.change(**ending)
    before = store.health(phase=1)
    pruner(store, exposures=30).prune("test")
    assert len(contents(store.database)["pruned_users"]) == 20
    clock(32)
    pruner(store, exposures=30).prune("test")
    assert contents(store.database)["pruned_users"] == []

    for _ in range(2):
        store.report([{"experiment": "checkout", "user_id": "user-0", "group": group, "time": OLD}])
    after = store.health(phase=1)
    assert counts(after) == counts(before)
    assert after.late_users == 1


def test_of_several_workers_one_prunes_each_day(store, clock, monkeypatch):
    monkeypatch.setattr(retention, "CHECK_SECONDS", 0.02)
    store.create()
    pruners = [pruner(store, 1, 1) for _ in range(3)]
    with capture_logs() as lines:

        def sweeps():
            return [line for line in lines if line["event"] in ("pruned", "prune_failed")]

        try:
            for each in pruners:
                each.start()
            eventually(sweeps)
            store.expose(users(5), moment())
            clock(3)
            eventually(lambda: len(sweeps()) > 1)
        finally:
            for each in pruners:
                each.stop()
    assert [line["exposures"] for line in sweeps()] == [0, 5]
    assert len(read_history(store.database, HistoryQuery(kind="store")).changes) == 2


def test_a_server_and_the_command_follow_the_settings(new_store, tmp_path, shell):
    store = new_store()
    store.create()
    store.expose(users(5), OLD)
    store.send(backfill("checkout", 20, days=1))
    with Server(tmp_path, env={"ASSIGN_KEEP_SAMPLES_DAYS": "30"}) as server:
        assert eventually(lambda: server.log("pruned"))[0]["reservoirs"] == 4
    assert len(store.exposed()) == 5
    assert "Deleted 5 exposures" in shell(documented("ASSIGN_KEEP_EXPOSURES_DAYS=90 ASSIGN")).stderr
