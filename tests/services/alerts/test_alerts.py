import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import standardwebhooks
from sqlalchemy import event

from assign.services.alerts import deliveries, webhooks
from assign.services.alerts.open_alerts import open_alerts
from assign.services.alerts.watcher import Watcher
from assign.services.alerts.webhook_sender import Sender, sending
from assign.services.config.store_settings import StoreSettingsChange, change_settings
from assign.services.config.transaction import Proposed
from assign.services.config.transfer.config_files import ConfigFile, apply_config, export_config
from assign.services.data import backups
from assign.services.data.erasures import NewErasure, erase_user
from assign.services.ingest import browser_reports
from assign.services.ingest.exposures import report_exposures
from assign.store.alerts import causes
from assign.store.alerts.deliveries import deliveries as table
from tests.services.alerts.conftest import Scene
from tests.support.events import moment
from tests.support.receivers import Receiver
from tests.support.servers import HALVES
from tests.support.stores import contents
from tests.support.waiting import eventually

ONE_DATABASE = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


def rewrite_deliveries(scene, **columns):
    with scene.database.write() as connection:
        connection.execute(table.update().values(columns))


def test_each_cause_is_sent_once_however_many_look_and_names_no_user(scene, receiver):
    metrics = [scene.metric("crash", "guardrail", "lower"), scene.metric("buy", "goal", "higher")]
    scene.create(metrics=metrics)
    for key in ("uneven", "wrong", "refused"):
        scene.create(key)
    scene.create("shown", public=True)
    secret = scene.hook(receiver).secret

    groups = scene.enrol(600)
    for name in ("crash", "buy"):
        scene.track(name, groups["treatment"][:200] + groups["control"][:20])
    users = [f"person-{n}" for n in range(200)]
    scene.expose(
        [u for u in users if scene.decide(u, "uneven").group == "control"], moment(), "uneven"
    )
    scene.expose(["person-1"], moment(), "wrong", wrongly=True)
    misspelt = {
        "experiment": "refused",
        "user_id": "person-1",
        "group": "Control",
        "time": moment(),
    }
    assert report_exposures(scene.worker, scene.sender, [misspelt]).rejected
    page = scene.sender.model_copy(update={"role": "browser"})
    forged = [misspelt | {"experiment": "shown"}]
    assert browser_reports.report_exposures(scene.worker, page, forged).rejected
    scene.change("refused", traffic=5, overrides={"person-7": "control"}, reason="for person-7")
    change_settings(scene.database, "admin", StoreSettingsChange(require_approval=True))
    with pytest.raises(Proposed):
        scene.change("wrong", traffic=50)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Watcher(scene.worker).look(), range(4)))
        list(pool.map(lambda _: scene.deliver(), range(4)))
    scene.draw()
    scene.deliver()
    scene.deliver()

    for each in receiver.received:
        assert standardwebhooks.Webhook(secret).verify(each.body, each.headers).keys() == {
            *("type", "timestamp", "data")
        }
        assert b"person-" not in each.body
    told = [(each.json["type"], each.json["data"].get("experiment")) for each in receiver.received]
    assert sorted(told, key=str) == [
        ("change", "refused"),
        ("change", None),
        ("goal_decided", "checkout"),
        ("guardrail_harmed", "checkout"),
        ("mismatches", "wrong"),
        ("proposal", None),
        ("refusals", "refused"),
        ("review_waiting", "checkout"),
        ("srm_alarm", "uneven"),
    ]
    change = receiver.alerts("change")[0]["data"]
    assert change["values"] == {"traffic": {"before": 100, "after": 5}}
    assert change["url"] == "https://assign.test/admin/experiments/refused/history"
    assert receiver.alerts("guardrail_harmed")[0]["data"]["group"] == "treatment"
    # The draw is blind and open, so from now on no group is named.
    listed = open_alerts(scene.database, scene.worker.config.current)
    assert (len(listed), listed[0].type) == (7, "guardrail_harmed")
    assert "treatment" not in repr([(alert.text, alert.data) for alert in listed])


@ONE_DATABASE
def test_old_news_a_large_apply_and_an_erasure_flood_nobody(scene, receiver):
    scene.create(overrides={"leaver": "treatment"})
    scene.expose(["stray"], moment(), wrongly=True)
    scene.deliver()
    scene.change(traffic=50)
    scene.hook(receiver)
    erase_user(scene.worker, "admin", NewErasure(user_id="leaver"))
    entries = [{"key": f"e{n}", "groups": HALVES} for n in range(30)]
    apply_config(scene.database, "ci", ConfigFile(format=1, experiments=entries))
    scene.watcher = Watcher(scene.worker)  # No server ran meanwhile.
    scene.deliver()
    texts = [alert["data"]["text"] for alert in receiver.alerts()]
    assert texts == ["ci changed e0, e1, e2, e3, e4 and 25 more."]


def test_a_delivery_keeps_its_id_through_failures_and_a_dead_sender(scene, receiver):
    webhook, receiver.answer = scene.hook(receiver), 503
    scene.create()
    scene.deliver()
    [waiting] = scene.deliveries(webhook)
    assert (waiting.state, waiting.status) == ("waiting", 503)
    assert waiting.next_at > waiting.tried_at

    now = datetime.now(UTC)
    rewrite_deliveries(scene, state="sending", next_at=now + timedelta(hours=1))
    attempts, receiver.answer = len(receiver.received), 204
    scene.deliver()
    assert len(receiver.received) == attempts
    rewrite_deliveries(scene, next_at=now)
    scene.deliver()
    assert {each.id for each in receiver.received} == {waiting.id}
    assert [(each.state, each.problem) for each in scene.deliveries(webhook)] == [
        ("delivered", None)
    ]

    rewrite_deliveries(scene, state="waiting", next_at=now, expires_at=now)
    scene.deliver()
    assert (len(receiver.received), scene.deliveries(webhook)[0].state) == (attempts + 1, "failed")
    deliveries.retry_delivery(scene.database, webhook.id, waiting.id)
    scene.deliver()
    assert (len(receiver.received), scene.deliveries(webhook)[0].state) == (
        attempts + 2,
        "delivered",
    )

    long_ago = now - timedelta(days=31)
    with scene.database.write() as connection:
        causes.add(connection, ["change/1", "srm_alarm/checkout/1/"], long_ago)
    scene.watcher.prune()
    assert scene.deliveries(webhook)
    rewrite_deliveries(scene, expires_at=long_ago)
    scene.watcher.prune()
    assert scene.deliveries(webhook) == []
    with scene.database.read() as connection:
        assert causes.unknown(connection, ["change/1", "srm_alarm/checkout/1/"]) == {"change/1"}


def test_a_claim_that_commits_while_another_worker_looks_keeps_the_order(
    postgres, tmp_path, receiver
):
    with closing(Scene(tmp_path, postgres.create_database())) as scene:
        webhook = scene.hook(receiver)
        for key in "ab":
            scene.create(key)
        scene.watcher.look()
        first, looked = scene.deliveries(webhook)[-1], []

        @event.listens_for(scene.database.engine, "after_cursor_execute")
        def claim_elsewhere(connection, cursor, statement, *_):
            if table.name in statement and not looked:
                looked.append(statement)
                claim = table.update().filter_by(id=first.id).values(sending(0, datetime.now(UTC)))
                with scene.database.write() as other:
                    other.execute(claim)

        Sender(scene.database, scene.settings.webhook_networks).send_due(webhook.id)
    assert (len(looked), receiver.received) == (1, [])


@ONE_DATABASE
def test_a_receiver_that_hangs_holds_up_no_other(scene, receiver, monkeypatch):
    monkeypatch.setattr("assign.services.alerts.webhook_http.TIMEOUT_SECONDS", 60)
    sender = Sender(scene.database, scene.settings.webhook_networks)
    with Receiver("hang") as hanging:
        stuck = scene.hook(hanging)
        scene.hook(receiver)
        for count, key in enumerate("abc", 1):
            scene.create(key)
            scene.watcher.look()
            eventually(lambda n=count: sender.task.run() or len(receiver.received) == n)
        eventually(lambda: hanging.received)
        assert [each.state for each in scene.deliveries(stuck)] == ["waiting", "waiting", "sending"]
        sender.task.stop()
    eventually(lambda: scene.deliveries(stuck)[-1].problem)


@ONE_DATABASE
def test_in_slack_text_stays_text(scene, receiver):
    scene.hook(receiver, format="slack")
    change_settings(scene.database, "admin", StoreSettingsChange(name="Staging"))
    scene.create("a|b", owner="<!channel> *now* <http://a.test|b> &" + "&" * 150)
    scene.expose(["stray"], moment(), "a|b", wrongly=True)
    scene.deliver()
    message = receiver.alerts()[-1]
    section, context = message["blocks"]
    assert (section["text"]["type"], message["mrkdwn"]) == ("plain_text", False)
    assert section["text"]["text"] == message["text"]
    assert message["text"].startswith("[Staging] a|b has mismatches")
    assert "Owner: &lt;!channel&gt; *now* &lt;http://a.test|b&gt; &amp;" in message["text"]
    link = "<https://assign.test/admin/experiments/a%7Cb/health|Open in assign>"
    assert context["elements"][0]["text"] == link


@ONE_DATABASE
def test_secrets_stay_in_their_own_table(scene, receiver, capsys):
    webhook, receiver.answer = scene.hook(receiver), 500
    assert (
        deliveries.send_test(scene.database, scene.settings, "admin", webhook.id).state == "failed"
    )
    stored = contents(scene.database)
    assert webhook.secret in stored.pop("webhooks")[0]
    shown = webhooks.list_webhooks(scene.database), export_config(scene.database)
    everything_else = json.dumps(stored) + repr(shown) + "".join(capsys.readouterr())
    assert webhook.id in everything_else
    assert webhook.secret not in everything_else
    assert "private-path" not in everything_else


@ONE_DATABASE
def test_a_restore_repeats_no_alert_and_brings_back_no_webhook(scene, receiver, tmp_path):
    scene.hook(receiver)
    deleted = scene.hook(receiver)
    scene.create()
    scene.watcher.look()
    backups.back_up(scene.settings, tmp_path / "backup")
    webhooks.delete_webhook(scene.database, "admin", deleted.id)
    scene.change(traffic=5)
    scene.deliver()
    assert len(receiver.received) == 2

    backups.restore(scene.settings, tmp_path / "backup", "admin", replace=True)
    scene.worker.config.refresh()
    scene.change(traffic=7)
    scene.deliver()
    assert [each.json["data"]["text"] for each in receiver.received[2:]] == [
        "test ramped checkout, traffic 100% → 7%."
    ]
