from tests.support.events import moment, send
from tests.support.receivers import LOOPBACK, Receiver
from tests.support.servers import HALVES, Server, answer
from tests.support.waiting import eventually

ENV = {"ASSIGN_WEBHOOK_NETWORKS": LOOPBACK}
PATH = "/v1/experiments/checkout"


def test_harm_halts_an_approved_plan_with_one_alert_though_a_replica_is_killed(postgres, tmp_path):
    url = postgres.create_database()
    with (
        Receiver() as receiver,
        Server(tmp_path / "first", url, env=ENV) as first,
        Server(tmp_path / "second", url, env=ENV) as second,
    ):
        admin, author, approver = first.admin, first.client("editor"), second.client("editor", "b")
        metric = {"key": "crash", "kind": "conversion", "event": "crash", "better": "lower"}
        answer(admin.post("/v1/metrics", json=metric), 201)
        answer(admin.patch("/v1/settings", json={"require_approval": True}))
        experiment = {
            "key": "checkout",
            "status": "running",
            "groups": HALVES,
            "metrics": [{"key": "crash", "role": "guardrail"}],
            "ramp_plan": "0% for 1 second, 50% for a day, then 100%",
        }
        proposal = answer(author.post("/v1/experiments", json=experiment), 202)["proposal"]
        answer(approver.post(f"/v1/proposals/{proposal['id']}/approve", json={}))
        eventually(lambda: answer(approver.get(PATH))["traffic"] == 50)
        webhook = answer(admin.post("/v1/webhooks", json={"url": receiver.url}), 201)
        receiver.answer = 503

        users = [f"user-{n}" for n in range(1_000)]
        groups, now = dict(zip(users, first.groups("checkout", users), strict=True)), moment()
        exposures = [
            {"experiment": "checkout", "user_id": user, "group": group, "time": now}
            for user, group in groups.items()
            if group
        ]
        answer(first.service.post("/v1/exposures", json={"exposures": exposures}))
        crashed = [u for n, u in enumerate(users) if groups[u] == "treatment" or n % 8 == 0]
        send(
            first.service, [{"id": u, "user_id": u, "name": "crash", "time": now} for u in crashed]
        )

        def deliveries():
            path = f"/v1/webhooks/{webhook['id']}/deliveries"
            return [each["state"] for each in answer(second.admin.get(path))["deliveries"]]

        eventually(lambda: receiver.received and deliveries() == ["waiting"], 60)
        first.kill()
        receiver.answer = 200
        eventually(lambda: deliveries() == ["delivered"], 60)

        [alert] = receiver.alerts()
        assert (alert["type"], alert["data"]["ramp_halted"]) == ("guardrail_harmed", True)
        assert len(receiver.received) > 1
        changes = answer(approver.get(f"{PATH}/history"))["changes"]
        assert [each["act"] for each in changes] == ["halted the ramp plan of", "ramped", "created"]
