"""After an erasure, samples, estimates and replay are right for everyone else."""

import random
import statistics
from collections import Counter

import pytest

from assign.audit import KeyedReservoir, Sampler, estimate_total
from assign.audit.events.event import read_event
from assign.audit.events.manifest import read_manifest
from assign.audit.events.replay import Redraw
from assign.services.data.erasures import NewErasure, erase_user
from assign.services.data.retention import Pruner
from assign.services.samples.draws import draw_samples, get_manifest
from assign.services.samples.estimates import EstimateQuery, estimate_groups
from tests.support.events import backfill, live, samplers
from tests.support.stores import contents

KINDS = ("uniform", "weighted", "recent", "users")


def erase(store, user_id):
    erase_user(store.worker, "test", NewErasure(user_id=user_id))


def differences(manifest, events):
    manifest, is_intact = read_manifest(manifest.model_dump_json().encode())
    assert is_intact
    redraw = Redraw()
    redraw.add(manifest, list(map(read_event, events)))
    return {difference.kind for difference in redraw.differences(manifest)}


def others(samples, erased):
    """What must not change: each threshold, and everyone else's events and probabilities."""
    return {
        key: (group.threshold, [e for e in group.events if e.item["user_id"] not in erased])
        for key, group in samples.groups.items()
    }


def test_everyone_else_keeps_their_place_and_probability(store):
    store.create(samplers=samplers(8))
    events = backfill("checkout", 240)
    store.send(events)
    before = {kind: store.sample(kind) for kind in KINDS}
    frozen = {kind: store.draw(kind, size=6) for kind in KINDS}
    drawn = {kind: draw_samples(store.database, frozen[kind].id) for kind in KINDS}
    erased = {sample.groups["control"].events[1].item["user_id"] for sample in before.values()}
    for user_id in erased:
        erase(store, user_id)
    scrubbed = [event for event in events if event["user_id"] not in erased]

    for kind in KINDS:
        after = store.sample(kind)
        assert others(after, ()) == others(before[kind], erased)
        units = {e.unit for e in after.groups["control"].events}
        assert len(units) + after.groups["control"].erased == 8 > len(units)
        assert estimate_groups(after, EstimateQuery()).groups["control"].erased == 8 - len(units)
        old = get_manifest(store.database, frozen[kind].id)
        assert others(draw_samples(store.database, old.id), ()) == others(drawn[kind], erased)
        new = store.draw(kind, size=6)
        assert new.groups == old.groups
        for manifest in (old, new):
            assert differences(manifest, events) == differences(manifest, scrubbed) == set()
        # A copy saved before the erasure holds only against the whole log.
        assert differences(frozen[kind], events) == set()
        assert "missing" in differences(frozen[kind], scrubbed)
        # An erasure excuses nothing else.
        lost = old.groups["control"].event_ids[0]
        assert differences(old, [event for event in events if event["id"] != lost]) == {"missing"}


def test_replay_skips_the_events_that_come_after_the_erasure(store):
    store.create(samplers=samplers(8))
    events = backfill("checkout", 60)
    busiest = [user for user, _ in Counter(event["user_id"] for event in events).most_common(6)]
    store.send(events[:20])
    for user_id in busiest:
        erase(store, user_id)
    store.send(events[20:])
    store.send(events[:20])
    for kind in KINDS:
        manifest = store.draw(kind)
        assert len(manifest.erased_users) == 6
        assert differences(manifest, events) == set()


def test_replay_skips_a_user_whose_override_is_gone_from_the_config(new_store):
    store = new_store()
    store.create(samplers=samplers(50))
    other = {"control": "treatment", "treatment": "control"}[store.decide("user-0").group]
    store.change(overrides={"user-0": other})
    store.send(events := live(30, experiment="checkout"))
    before = store.draw()
    erase(store, "user-0")
    for manifest in (get_manifest(store.database, before.id), store.draw()):
        assert manifest.groups[other].erased == 1
        assert differences(manifest, events) == set()


@pytest.mark.parametrize("is_erased_first", [True, False])
def test_replay_skips_the_refused_events_of_an_erased_user(store, is_erased_first):
    too_soon = live(2, "too-soon", experiment="checkout", group="control")
    if is_erased_first:
        erase(store, "user-0")
    store.send(too_soon)
    if not is_erased_first:
        erase(store, "user-0")
    Pruner(store.database, store.settings.model_copy(update={"keep_samples_days": 1})).prune("t")
    store.create()
    store.send(accepted := live(1, experiment="checkout", user_id="other"))
    manifest = store.draw()
    assert [event.id for event in manifest.refused] == ["too-soon-1"]
    assert differences(manifest, too_soon + accepted) == set()
    store.send(too_soon)
    assert differences(store.draw(), too_soon + accepted) == set()
    assert "user-0" not in str(contents(store.database))


@pytest.mark.parametrize("kind", ["uniform", "weighted"])
def test_totals_stay_unbiased_only_if_the_erased_keep_their_places(kind):
    """A third of the events go. The wrong way deletes their rows, and sees an unfilled sample."""
    generator = random.Random(1)
    values = [generator.lognormvariate(0, 1) for _ in range(90)]
    truth = sum(values[30:])
    right, wrong = [], []
    for seed in range(300):
        sampler = Sampler(kind, 15, str(seed))
        whole, rest = KeyedReservoir(sampler), KeyedReservoir(sampler)
        whole.add(list(map(str, range(90))), values, values=values)
        for entry in whole.entries():
            if int(entry.id) >= 30:
                rest.offer(entry)
        sample = rest.sample(received=90)
        for estimates, each in ((right, sample.below(whole.threshold)), (wrong, sample)):
            estimates.append(estimate_total(each, float).value)

    def deviations(estimates):
        error = statistics.stdev(estimates) / len(estimates) ** 0.5
        return abs(statistics.mean(estimates) - truth) / error

    assert deviations(right) < 3.5 < deviations(wrong)
