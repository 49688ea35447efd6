"""From staging to a halted ramp plan, as a team would get there."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook

from tests.support.admin import fields
from tests.support.events import GROUPS, moment, send
from tests.support.openid import SignOn
from tests.support.receivers import LOOPBACK, Receiver
from tests.support.servers import Server, answer, unique
from tests.support.waiting import eventually


@pytest.fixture
def production(postgres, tmp_path):
    """Two replicas behind an HTTPS proxy, with single sign-on."""
    url = postgres.create_database()
    with SignOn(tmp_path) as site:
        env = site.env | {"ASSIGN_WEBHOOK_NETWORKS": LOOPBACK}
        site.replicas = [Server(tmp_path / name, url, env=env) for name in ("first", "second")]
        site.proxy.upstreams += [replica.port for replica in site.replicas]
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Server.start, site.replicas))
            yield site
        finally:
            for replica in site.replicas:
                replica.close()


def staged(staging):
    """An experiment with a ramp plan and a guardrail. Gives its key, which is its event's too."""
    key = unique()
    metric = {"key": key, "kind": "conversion", "event": key, "better": "lower"}
    answer(staging.admin.post("/v1/metrics", json=metric), 201)
    plan = "0% for 1 second, 50% for a day, then 100%"
    staging.create(key=key, metrics=[{"key": key, "role": "guardrail"}], ramp_plan=plan)
    return key


def send_harmful_traffic(replica, key):
    users = [f"user-{n}" for n in range(1_000)]
    groups, now = dict(zip(users, replica.groups(key, users), strict=True)), moment()
    members = ([user for user in users if groups[user] == group] for group in GROUPS)
    # As many of each group, or the split's alarm could sound by chance.
    exposures = [
        {"experiment": key, "user_id": user, "group": groups[user], "time": now}
        for pair in zip(*members, strict=False)
        for user in pair
    ]
    answer(replica.service.post("/v1/exposures", json={"exposures": exposures}))
    crashed = [u for n, u in enumerate(users) if groups[u] == "treatment" or n % 8 == 0]
    send(replica.service, [{"id": u, "user_id": u, "name": key, "time": now} for u in crashed])


def test_a_promoted_plan_is_approved_and_halts_with_one_alert_though_a_replica_is_killed(
    sqlite_server, production
):
    first, second = production.replicas
    admin, key = second.admin, staged(sqlite_server)
    path = f"/v1/experiments/{key}"
    answer(admin.patch("/v1/settings", json={"name": "Production", "require_approval": True}))
    first.settle()
    author, approver = production.person("editor"), production.person("editor")

    exported = sqlite_server.admin.get("/v1/export", params={"experiment": key})
    previewed = author.submit("/apply", text=exported.text, do="preview")
    sent = author.post("/apply", data=fields(previewed) | {"do": "save"})
    proposal = sent.headers["location"].removeprefix("/admin")
    assert author.submit(proposal, do="approve").status_code == 403
    answer(admin.get(path), 404)
    assert "50% for 1 day, then 100%" in approver.get(proposal).text
    assert approver.submit(proposal, do="approve").status_code == 303
    eventually(lambda: answer(admin.get(path))["traffic"] == 50, 60)
    first.settle()

    with Receiver(answer=503) as receiver:
        webhook = answer(admin.post("/v1/webhooks", json={"url": receiver.url}), 201)
        send_harmful_traffic(first, key)

        def deliveries():
            listed = answer(admin.get(f"/v1/webhooks/{webhook['id']}/deliveries"))
            return [each["state"] for each in listed["deliveries"]]

        eventually(lambda: receiver.received and deliveries() == ["waiting"], 60)
        first.kill()
        receiver.answer = 200
        eventually(lambda: deliveries() == ["delivered"], 60)

    [alert] = receiver.alerts()
    assert (alert["type"], alert["data"]["ramp_halted"]) == ("guardrail_harmed", True)
    refused, *_, taken = receiver.received
    assert refused.id == taken.id
    assert Webhook(webhook["secret"]).verify(taken.body, taken.headers) == alert
    assert f"{key} has a harmed guardrail" in author.get("/experiments").text
    changes = answer(admin.get(f"{path}/history"))["changes"]
    assert [(each["act"], each["actor"], each["approved_by"]) for each in changes] == [
        ("halted the ramp plan of", "ramp plan", None),
        ("ramped", "ramp plan", None),
        ("created", author.email, approver.email),
    ]
