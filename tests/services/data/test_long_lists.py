"""What an edit costs follows what it changed, however long the experiment's lists are."""

import json
import tracemalloc

from assign.services.config.explanations import explain_decision
from assign.services.config.history import HistoryQuery, read_history
from tests.services.data.test_erasure import erase, holders
from tests.support.events import live, samplers
from tests.support.stores import contents

OVERRIDES = {f"tester-{n}": "control" for n in range(2_000)}
BARRED = [{"attribute": "user_id", "op": "not_in", "value": [f"bot-{n}" for n in range(900)]}]


def costs(store):
    tracemalloc.start()
    store.worker.timelines.get(store.worker.config.current, ["checkout"])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    history = sum(map(len, contents(store.database)["changes"]))
    return history, len(store.draw().model_dump_json()), held


def test_edits_do_not_repeat_the_lists_that_they_leave_alone(new_store):
    store = new_store()
    store.create(overrides=OVERRIDES, targeting=BARRED)
    store.worker.config.refresh()
    before = costs(store)
    for n in range(4):
        store.change(hypothesis=f"Wording {n}")
        store.change(traffic=90 + n)
        store.change(overrides=OVERRIDES | {f"guest-{n}": "treatment"})
    store.worker.config.refresh()
    growth = [after / first for after, first in zip(costs(store), before, strict=True)]
    assert max(growth) < 2, growth


def test_every_past_revision_still_decides_replays_and_is_erased(store, shell, tmp_path):
    moved = {"guest": "treatment"} | OVERRIDES | {"tester-7": "treatment"}
    del moved["tester-1500"]
    steps = [OVERRIDES, moved, moved, dict(reversed(moved.items())), {}]
    watched = "guest", "tester-7", "tester-1500", "tester-1999"
    store.create(samplers=samplers(40), overrides=OVERRIDES)
    times, events = [], []
    for n, overrides in enumerate(steps):
        times.append(store.change(overrides=overrides, traffic=0, name=str(n)).updated_at)
        batch = [live(1, f"{n}-{u}", experiment="checkout", user_id=u)[0] for u in watched]
        store.send(batch)
        events += batch
    for time, overrides in zip(times, steps, strict=True):
        groups = [explain_decision(store.database, "checkout", u, {}, time).group for u in watched]
        assert groups == [overrides.get(user) for user in watched]
    change = read_history(store.database, HistoryQuery(key="checkout")).changes[-3]
    [listed] = [each for each in change.differences if each.field == "overrides"]
    assert {each["user_id"] for each in listed.before} == {"tester-7", "tester-1500"}
    assert {each["user_id"] for each in listed.after} == {"tester-7", "guest"}

    erase(store, "tester-1999")
    assert holders(store, "tester-1999") == set()
    manifest = store.draw()
    assert (manifest.format, manifest.erased) == (3, 4)
    (tmp_path / "manifest.json").write_text(manifest.model_dump_json())
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    assert "8 events (4 erased)" in shell("assign replay manifest.json log.jsonl").stdout
