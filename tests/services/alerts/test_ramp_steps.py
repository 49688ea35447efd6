from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from assign.errors import Invalid
from assign.services.alerts import ramp_steps
from assign.services.config import layers, proposals
from assign.services.config.history import HistoryQuery, read_history
from assign.services.config.settings.experiment_settings import NewExperiment
from assign.services.config.settings.ramp_plans import EXAMPLE, plan_text
from assign.services.config.store_settings import StoreSettingsChange, change_settings
from assign.services.config.transaction import Proposed
from assign.services.config.transfer.config_files import apply_config
from assign.services.config.transfer.promotion import export_experiment
from assign.services.fields import validate
from assign.services.health.backlog import Completeness
from assign.store.config import records
from tests.support.events import moment
from tests.support.receivers import Receiver
from tests.support.servers import HALVES

ONE_DATABASE = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])
PLAN = "50% for a day, 60% for two, then 90%"


def plan_of(plan):
    new = validate(NewExperiment, {"key": "k", "groups": HALVES, "ramp_plan": plan})
    return new.model_dump(mode="json")["ramp_plan"]


def age(scene, days, key="checkout"):
    """As if everything in the experiment had happened so many days earlier."""
    document = scene.get(key).document()
    for holder, name in (
        (document["ramp_progress"], "since"),
        (document["phases"][-1], "started_at"),
    ):
        holder[name] = (datetime.fromisoformat(holder[name]) - timedelta(days)).isoformat()
    with scene.database.write() as connection:
        records.put(connection, "experiment", key, 1, document)
    scene.change(key, hypothesis=moment())  # Has the worker load it.


def tick(scene, key="checkout"):
    ramp_steps.step_or_halt(scene.worker, scene.get(key))
    return place(scene.get(key))


def place(experiment):
    return experiment.traffic, experiment.ramp_progress.state


def test_a_plan_is_read_as_people_write_it():
    steps = [(1, 86_400), (10, 172_800), (50, None)]
    expected = [{"traffic": traffic, "hold_seconds": hold} for traffic, hold in steps]
    other = "1 % for 24h; then 10% for 2 Days and then 50%."
    assert plan_of(EXAMPLE) == plan_of(other) == plan_of(plan_text(expected)) == expected
    assert plan_of("") == plan_of(None) == []
    for text, problem in {
        "0,5% for a day, then 9%": "cannot read '0'",
        "1% for two, then 9%": "length of time",
        "1% for a month, then 9%": "length of time",
        "9% for a day, then 5%": "must rise",
        "1%, then 9%": "how long it stays at 1%",
        "1% for a day, 9% for two": "last step",
        "5%": "two or more",
        "1% for a day, then 101%": "100",
    }.items():
        with pytest.raises(Invalid, match=problem) as refusal:
            plan_of(text)
        assert refusal.value.field.startswith("ramp_plan")


def test_an_approved_plan_takes_each_step_once_and_skips_none_after_downtime(scene):
    guardrail = scene.metric("crash", "guardrail", "lower")
    scene.create(status="draft", ramp_plan=PLAN, metrics=[guardrail])
    change_settings(scene.database, "admin", StoreSettingsChange(require_approval=True))
    with pytest.raises(Proposed) as start:
        scene.change(status="running")
    proposals.approve(scene.database, "second", start.value.proposal_id, proposals.Closing())
    for weakening in ({"metrics": []}, {"ramp_plan": "50% for 1s, then 100%"}):
        with pytest.raises(Proposed):
            scene.change(**weakening)
    scene.enrol(50)
    assert tick(scene) == (50, "active")

    age(scene, days=30)
    seen = scene.get()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: ramp_steps.step_or_halt(scene.worker, seen), range(3)))
    assert tick(scene) == (60, "active")
    age(scene, days=1)
    assert tick(scene) == (60, "active")
    age(scene, days=1)
    assert tick(scene) == (90, "finished")
    changes = read_history(scene.database, HistoryQuery(key="checkout")).changes
    assert [change.act for change in changes if change.actor == "ramp plan"] == ["ramped"] * 2


def test_harm_halts_and_pauses_with_one_alert_and_an_owner_has_the_last_word(scene, receiver):
    guardrail = scene.metric("crash", "guardrail", "lower")
    scene.create(ramp_plan=PLAN, metrics=[guardrail], pause_on_harm=True)
    with Receiver() as halts, Receiver() as changes:
        scene.hook(receiver)
        scene.hook(halts, events=["ramp_halted"])
        scene.hook(changes, events=["change"])
        groups = scene.enrol(1_000)
        scene.track("crash", groups["treatment"][:180] + groups["control"][:15])
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: scene.deliver(), range(3)))
        scene.deliver()
        assert (scene.get().status, *place(scene.get())) == ("paused", 50, "halted")
        [alert] = receiver.alerts()
        assert alert["type"] == "guardrail_harmed"
        assert (alert["data"]["ramp_halted"], alert["data"]["paused"]) == (True, True)
        assert [each["type"] for each in halts.alerts() + changes.alerts()] == [
            "ramp_halted",
            "change",
        ]

        scene.change(status="running")
        scene.deliver()
        assert (scene.get().status, *place(scene.get())) == ("running", 50, "halted")
        assert place(scene.change(resume_ramp=True)) == (50, "active")
        scene.deliver()
        assert (scene.get().status, *place(scene.get())) == ("running", 50, "halted")
        assert len(receiver.alerts("ramp_halted")) == 1


@ONE_DATABASE
def test_an_alarm_does_not_keep_harm_from_pausing(scene, receiver):
    guardrail = scene.metric("crash", "guardrail", "lower")
    scene.create(metrics=[guardrail])
    scene.hook(receiver, events=["guardrail_harmed"])
    groups = scene.enrol(1_000)
    scene.expose(["of-an-old-client"], moment(), wrongly=True)
    scene.track("crash", groups["treatment"][:180] + groups["control"][:15])
    scene.deliver()
    assert (scene.results().outcome, scene.results().harms, receiver.alerts()) == ("alarm", [], [])
    scene.change(pause_on_harm=True)
    scene.deliver()
    [alert] = receiver.alerts()
    assert (scene.get().status, alert["data"]["paused"]) == ("paused", True)
    assert "Health has an alarm" in alert["data"]["text"]


@ONE_DATABASE
@pytest.mark.parametrize(("controls", "reason"), [(15, "is harmed"), (2, "looks worse")])
def test_a_step_is_judged_on_fresh_figures(scene, controls, reason, monkeypatch):
    scene.create(ramp_plan=PLAN, metrics=[scene.metric("crash", "guardrail", "lower")])
    age(scene, days=2)
    groups = scene.enrol(1_000)
    scene.track("crash", groups["control"][:controls])
    crashes = groups["treatment"][:180]
    scene.send([{"id": u, "user_id": u, "name": "crash", "time": moment()} for u in crashes])
    with monkeypatch.context() as patch:
        behind = Completeness(behind=True, silent_replicas=[])
        patch.setattr(scene.worker.backlog, "catch_up", lambda seconds: behind)
        assert tick(scene) == (50, "active")
    assert tick(scene) == (50, "halted")
    assert reason in scene.get().ramp_progress.reason


@ONE_DATABASE
def test_a_warning_halts_once_and_a_full_layer_each_time(scene, receiver):
    layers.create_layer(scene.database, "test", layers.NewLayer(key="cart"))
    scene.create(ramp_plan=PLAN, layer="cart")
    scene.create("neighbour", traffic=30, layer="cart")
    scene.hook(receiver, events=["ramp_halted"])
    age(scene, days=1)
    assert tick(scene) == (50, "halted")
    scene.change(resume_ramp=True)
    assert tick(scene) == (50, "active")
    age(scene, days=1)
    assert tick(scene) == (60, "active")
    age(scene, days=2)
    assert tick(scene) == (60, "halted")
    assert "neighbour (running, 30%)" in scene.get().ramp_progress.reason
    scene.change("neighbour", status="archived")
    scene.change(resume_ramp=True)
    age(scene, days=2)
    assert tick(scene) == (90, "finished")
    scene.deliver()
    assert "nobody has been exposed" in receiver.alerts()[0]["data"]["text"]


@ONE_DATABASE
def test_a_plan_gives_way_to_people(scene):
    with pytest.raises(Invalid, match="starts at 50%"):
        scene.create(ramp_plan=PLAN, traffic=100)
    assert place(scene.create(ramp_plan=PLAN)) == (50, "active")
    age(scene, days=5)
    assert scene.change(status="paused").step_due_at is None
    assert scene.change(status="running").step_due_at > datetime.now(UTC) + timedelta(hours=23)
    assert scene.change(traffic=70).next_step.traffic == 90
    assert place(scene.change(traffic=20)) == (20, "halted")
    assert place(scene.change(traffic=60, resume_ramp=True)) == (60, "active")
    assert place(scene.change(ramp_plan="5% for 1h, 60% for 1h, then 80%")) == (60, "active")

    file = export_experiment(scene.database, "checkout")
    assert place(scene.change(traffic=80)) == (80, "finished")
    assert apply_config(scene.database, "ci", file).edits == []
    assert place(scene.change(traffic=10)) == (10, "finished")
    file.experiments[0]["key"] = "promoted"
    apply_config(scene.database, "ci", file)
    assert place(scene.get("promoted")) == (5, "active")
    removed = scene.change(ramp_plan=[])
    assert (removed.traffic, removed.ramp_progress) == (10, None)
    assert not {"ramp_plan", "ramp_progress", "pause_on_harm"} & removed.document().keys()


@ONE_DATABASE
def test_a_step_that_fell_due_in_downtime_first_lets_senders_catch_up(scene, monkeypatch):
    scene.create(ramp_plan=PLAN)
    scene.enrol(50)
    age(scene, days=2)
    task = ramp_steps.ramping_task(scene.worker)
    task.run()
    assert scene.get().traffic == 50
    monkeypatch.setattr(ramp_steps, "GRACE", timedelta())
    task.run()
    assert scene.get().traffic == 60
