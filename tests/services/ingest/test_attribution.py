"""What an event belongs to, one rule at a time."""

import json

import pytest

from assign.errors import NotFound
from assign.services.config.experiments import restart_experiment
from assign.services.config.settings.experiment_settings import Restart
from assign.services.data.erasures import NewErasure, erase_user
from assign.services.data.retention import Pruner
from assign.services.samples.draws import draw_samples
from assign.store.ingest import events, links
from tests.support.events import live, samplers
from tests.support.replays import exported, replay
from tests.support.stores import contents
from tests.support.tables import put, run


@pytest.fixture
def shop(sqlite_store, clock):
    return Shop(sqlite_store, clock)


class Shop:
    def __init__(self, store, clock):
        self.store, self.clock, self.log, self.exposures = store, clock, [], []

    def see(self, user_id, at, key="checkout", **attributes):
        config = self.store.worker.config.current
        group = config.snapshot.decide(key, user_id, attributes, self.clock.START.timestamp()).group
        exposure = {"experiment": key, "user_id": user_id, "group": group, "attributes": attributes}
        exposure |= {"time": self.clock.at(at), "config_version": config.identity[1]}
        self.store.report([exposure])
        self.exposures.append(exposure)
        return group

    def track(self, id, user_id, at, **fields):
        self.log.append({"id": id, "user_id": user_id, "time": self.clock.at(at)} | fields)
        assert self.store.send(self.log[-1:]).accepted == 1

    def filed(self, key="checkout", **range):
        """Each event's group, once replay has confirmed it."""
        manifest = self.store.draw(key=key, **range)
        replay(self.store, manifest, self.log)
        return {id: group for group, own in manifest.groups.items() for id in own.event_ids}


def test_an_event_follows_its_users_exposure_in_whole_seconds(shop, clock):
    shop.store.create()
    clock.seconds = 60
    for id, at in ("before", 9.9), ("cut off", 10), ("same second", 10.2), ("after", 11):
        shop.track(id, "seen", at)
    shop.track("of a stranger", "unseen", 11)
    assert shop.filed() == {}
    group = shop.see("seen", 10.7)
    assert shop.filed() == dict.fromkeys(["cut off", "same second", "after"], group)


def test_a_pause_leaves_a_phase_open_and_a_stop_or_an_end_time_does_not(shop, clock):
    shop.store.create()
    group = shop.see("user", 1)
    for at, change in (10, "paused"), (20, "stopped"), (30, "running"):
        clock.seconds = at
        shop.store.change(status=change, end_at=clock.at(40))
        shop.track(change, "user", at + 5)
    shop.track("ended", "user", 40)
    assert shop.filed() == {"paused": group, "running": group}


def test_a_time_that_was_cut_to_the_second_of_a_restart_or_a_stop_loses_no_event(shop, clock):
    shop.store.create()
    first = shop.see("user", 1)
    clock.seconds = 10.5
    restart_experiment(shop.store.database, "test", "checkout", Restart(revision=1))
    clock.seconds = 20.5
    second = shop.see("user", 10.6)
    shop.store.change(status="stopped")
    clock.seconds = 60
    for at in (10, 10.4, 10.7, 11, 20, 20.7, 21):
        shop.track(str(at), "user", at)
    assert shop.filed(phase=1) == dict.fromkeys(["10", "10.4"], first)
    assert shop.filed(phase=2) == dict.fromkeys(["10", "10.7", "11", "20"], second)


def test_an_event_in_two_phases_of_one_group_counts_once_over_both(shop, clock):
    shop.store.create(assigned_elsewhere=True)
    seen = {"experiment": "checkout", "user_id": "user", "group": "control"}
    clock.seconds = 10.5
    restart_experiment(shop.store.database, "test", "checkout", Restart(revision=1))
    clock.seconds = 60
    shop.store.report([seen | {"time": clock.at(at)} for at in (1, 10.6)])
    shop.track("cut off", "user", 10, value=5)
    for phase in (1, 2, None):
        found = shop.store.sample(phase=phase).groups["control"]
        assert (found.received, found.total) == (1, 5)


def test_one_fast_clock_moves_no_other_event_across_a_launch_or_a_restart(shop, clock):
    shop.store.create(status="draft")
    users = [f"user-{n}" for n in range(12)]
    for id, named in ("ahead", {}), ("ahead, named", {"experiment": "checkout"}):
        shop.track(id, "user-0", 240, **named)
    expected = {}
    for phase, at in (1, 10.1), (2, 10.6):  # Both in one second.
        clock.seconds = at
        if phase == 1:
            shop.store.change(status="running")
        else:
            restart_experiment(shop.store.database, "test", "checkout", Restart(revision=2))
        clock.seconds = at + 0.3
        expected[phase] = {}
        for user in users:
            group = shop.see(user, at + 0.1)
            shop.track(f"{phase} {user}", user, at + 0.2)
            shop.track(f"{phase} {user}, named", user, at + 0.2, experiment="checkout")
            expected[phase] |= dict.fromkeys([f"{phase} {user}", f"{phase} {user}, named"], group)
    expected[2] |= dict.fromkeys(["ahead", "ahead, named"], expected[2]["2 user-0"])
    for _ in ("while they wait", "once they are filed"):
        assert {phase: shop.filed(phase=phase) for phase in (1, 2)} == expected
        clock.let_go(shop.store.worker)
    with pytest.raises(NotFound, match="no phase 3"):
        shop.store.sample(phase=3)


@pytest.mark.parametrize("named", [{}, {"experiment": "checkout"}])
def test_a_sign_up_ties_later_purchases_to_the_devices_group(shop, clock, named):
    shop.store.create(unit="device_id")
    clock.seconds = 60
    groups = {
        device: shop.see(f"guest-{device}", 1, device_id=device) for device in "abcdefghijklmnop"
    }
    first, second = "a", next(d for d in groups if groups[d] != groups["a"])
    for id, at in ("too soon", 5), ("purchase", 15), ("later purchase", 25):
        shop.track(id, "customer", at, **named)
    shop.track("sign-up", "customer", 10, attributes={"device_id": first})
    shop.track("other device", "customer", 20, attributes={"device_id": second})
    expected = dict.fromkeys(["sign-up", "purchase"], groups[first])
    expected |= dict.fromkeys(["other device", "later purchase"], groups[second])
    assert shop.filed() == expected
    clock.let_go(shop.store.worker)
    assert shop.filed() == expected
    assert shop.store.health().unfiled_events == len(named)


def test_a_colleague_who_is_in_no_export_replays(shop, clock):
    shop.store.create(unit="account_id")
    clock.seconds = 60
    group = shop.see("first", 1, account_id="acme")
    for at in range(2, 9):
        shop.see("colleague", at, account_id="acme")
    shop.track("order", "colleague", 9)
    clock.let_go(shop.store.worker)
    assert shop.filed() == {"order": group}
    assert len(contents(shop.store.database)["unit_links"]) == 3
    erase_user(shop.store.worker, "test", NewErasure(user_id="colleague"))
    assert "colleague" not in str(contents(shop.store.database))
    assert shop.filed() == {}


def test_a_manifest_lists_only_the_outsiders_whom_replay_could_misplace(shop, clock, monkeypatch):
    monkeypatch.setattr(links, "LINKS_PER_READ", 3)
    shop.store.create(unit="device_id", samplers=[samplers(9)[0] | {"event_names": ["order"]}])
    shop.store.create("other", unit="device_id")
    clock.seconds = 60
    for user in ("in the log", "in the export", "in neither"):
        shop.see(user, 1, device_id=f"phone of {user}")
        shop.track(f"order of {user}", user, 9, name="order" if user == "in neither" else "view")
    shop.track("sign-in", "in the log", 5, attributes={"device_id": "kiosk"})
    shop.see("in the export", 5, device_id="laptop")
    shop.see("in neither", 5, "other", device_id="kiosk")
    for at in (1, 5):
        shop.see("stranger", at, "other", device_id=f"device-{at}")
    assert shop.filed() == {}
    assert list(shop.store.draw().links) == ["in neither"]
    # Once events go by the config, a unit has a group without any exposure.
    shop.track("named", "stranger", 9, experiment="checkout")
    assert list(shop.store.draw().links) == ["in neither", "stranger"]


def test_a_link_that_arrives_among_thinned_ones_replays(shop, clock):
    shop.store.create(unit="device_id", samplers=[samplers(9)[0] | {"event_names": ["order"]}])
    clock.seconds = 60
    shop.see("user", 1, device_id="phone")
    for at in (10, 30):
        shop.track(f"view at {at}", "user", at, attributes={"device_id": "phone"})
    clock.let_go(shop.store.worker)
    shop.track("delayed", "user", 5, attributes={"device_id": "kiosk"})
    shop.track("order", "user", 20, name="order")
    shop.filed()


def test_erasing_an_account_reads_the_events_once(shop, clock, monkeypatch):
    shop.store.create(unit="account_id")
    clock.seconds, of_users, reads = 60, events.of_users, []
    for user in ("member-1", "member-2", "member-3"):
        shop.see(user, 1, account_id="acme")
        shop.track(f"order of {user}", user, 2)
    monkeypatch.setattr(events, "of_users", lambda *given: reads.append(1) or of_users(*given))
    erased = erase_user(shop.store.worker, "test", NewErasure(user_id="acme", unit="account_id"))
    assert (erased.sampled_events, len(reads)) == (3, 1)
    assert "member-" not in str(contents(shop.store.database))


def test_held_events_reach_an_experiment_with_a_new_unit(shop, clock):
    clock.seconds = 60
    shop.track("let go", "user", 5, attributes={"account": {"id": 7}})
    clock.let_go(shop.store.worker)
    shop.track("held", "user", 10, attributes={"account": {"id": 7}})
    shop.track("linked", "user", 11)
    shop.store.create(unit="account.id")
    group = shop.see("other", 1, account={"id": 7})
    shop.store.worker.holder.catch_up(10)
    assert shop.filed() == {"held": group, "linked": group}


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_an_exposure_after_the_hold_counts_from_a_time_that_the_export_shows(shop, clock, format):
    shop.store.create()
    clock.seconds = 60
    shop.track("let go", "+4912345", 20)
    clock.let_go(shop.store.worker)
    shop.track("held", "+4912345", 30)
    group, other = shop.see("+4912345", 10), shop.see("on time", 10)
    shop.track("old data", "on time", 15)
    assert shop.filed() == {"held": group, "old data": other}
    rows = map(json.loads, exported(shop.store, "checkout").read_text().splitlines())
    assert [row["counts_from"] for row in rows] == ["2024-05-06T12:00:21Z", None]
    assert shop.store.health().late_exposures == 1
    manifest = shop.store.draw()
    shop.see("on time", 5)  # It replaces the row that the draw was made with.
    until = exported(shop.store, "checkout", format, until=manifest.exposures_cursor)
    replay(shop.store, manifest, shop.log, exposures=until)
    assert "?until=" in replay(shop.store, manifest, shop.log, format, fails=True).stderr


def test_replay_takes_exposures_as_they_were_sent_and_says_when_it_needs_them(shop, tmp_path):
    shop.store.create(unit="account_id")
    group = shop.see("user", 1, account_id=7)
    shop.track("order", "user", 2)
    manifest = shop.store.draw()
    sent = put(tmp_path / "sent.jsonl", json.dumps({"exposures": shop.exposures}))
    replay(shop.store, manifest, shop.log, exposures=sent)
    table = f"user_id,group,time,Account ID,phase\nuser,{group},{shop.clock.at(1)},7,1.0\n"
    replay(shop.store, manifest, shop.log, exposures=put(tmp_path / "loaded.csv", table))
    for right, wrong, cause in [
        ("Account ID", "company", "no column is named 'account_id'"),
        (group, group.upper(), f"lacks, such as {group.upper()!r}"),
        (",1.0", ",1.5", "line 2: phase: '1.5' is not a whole number"),
        (",7,", ",,", "no exposure to 'checkout' was read"),
    ]:
        spoilt = put(tmp_path / "spoilt.csv", table.replace(right, wrong))
        assert cause in replay(shop.store, manifest, shop.log, exposures=spoilt, fails=True).stderr
    saved, log = tmp_path / "manifest.json", tmp_path / "log.jsonl"
    assert "--exposures" in run("replay", saved, log, fails=True).stderr
    assert "not an exposure" in run("replay", saved, log, "--exposures", log, fails=True).stderr


def test_an_experiment_that_is_assigned_elsewhere_takes_events_by_exposure(shop, clock):
    shop.store.create(assigned_elsewhere=True)
    shop.track("named", "user", -500, experiment="checkout")
    shop.track("unnamed", "user", -500)
    seen = {"experiment": "checkout", "user_id": "user", "group": "treatment"}
    shop.store.report([seen | {"time": clock.at(-600)}])
    assert shop.filed() == {"named": "treatment", "unnamed": "treatment"}
    assert (shop.store.health().mismatches, shop.store.health().unfiled_events) == (0, 0)


def test_a_user_whose_exposure_was_pruned_stays_in_their_group(sqlite_store, clock):
    store = sqlite_store
    store.create()
    store.expose(["user-0"], clock.at(0))
    Pruner(store.database, store.settings.model_copy(update={"keep_exposures_days": 1})).prune("t")
    store.send(live(2))
    assert [e.id for group in store.sample().groups.values() for e in group.events] == ["live-0"]


def test_keys_keep_the_order_in_which_they_were_sent(store):
    store.create(samplers=samplers(5)[:1])
    payload = {"question": 1, "answer": {"z": 2**70, "a": 0.1}}
    store.send(live(1, experiment="checkout", group="control", payload=payload))
    for samples in (store.sample(), draw_samples(store.database, store.draw().id)):
        assert json.dumps(samples.groups["control"].events[0].item["payload"]) == json.dumps(
            payload
        )
