import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.events import live, moment, send
from tests.support.servers import answer, unique
from tests.support.waiting import eventually

ASSIGNED = 'assign_decisions_total{reason="assigned"}'
ROUTE = 'route="POST /v1/assign"'


def test_counts_are_exact_across_workers_and_outlive_them(configured):
    question = {"experiment": configured.create()["key"], "user_id": "user"}
    headers = {"Authorization": f"Bearer {configured.service.token}", "Connection": "close"}
    # Each request has a new connection, and may reach either worker.
    with httpx.Client(base_url=configured.url, headers=headers, timeout=30, verify=False) as client:

        def ask_and_count(total):
            eventually(lambda: "assign_workers 2.0" in client.get("/metrics").text)
            for _ in range(40):
                answer(client.post("/v1/assign", json=question))
            for _ in range(6):
                text = client.get("/metrics").text
                assert f"{ASSIGNED} {total}\n" in text
                assert f'assign_requests_total{{{ROUTE},status="200"}} {total}\n' in text
                assert f'_seconds_bucket{{le="+Inf",{ROUTE}}} {total}\n' in text

        ask_and_count(40.0)
        victim = configured.worker_processes()[0]
        victim.kill()
        eventually(lambda: not victim.is_running())
        ask_and_count(80.0)


def test_a_setting_opens_them(configured, sqlite_server):
    assert httpx.get(f"{sqlite_server.url}/metrics", timeout=30).status_code == 401
    scraped = httpx.get(f"{configured.url}/metrics", timeout=30)
    families = text_string_to_metric_families(scraped.text)
    assert "assign_config_age_seconds" in {family.name for family in families}


def test_every_kind_of_decision_and_report_is_counted(configured):
    key, service = configured.create()["key"], configured.service
    before = configured.metrics()
    configured.groups(key, ["a", "b", "c"])
    answer(service.post(f"/ofrep/v1/evaluate/flags/{key}", json={"context": {"targetingKey": "a"}}))
    send(service, [*live(5, experiment=key), {}])
    after = configured.metrics()
    ingested = 'assign_ingested_total{{kind="event",outcome="{}"}}'.format
    series = (ASSIGNED, ingested("accepted"), ingested("rejected"))
    assert [after[name] - before[name] for name in series] == [4, 5, 1]


def test_an_alarm_and_mismatches_are_reported(server):
    key, users = server.create()["key"], [f"user-{n}" for n in range(200)]
    claimed = {"experiment": key, "group": "control", "time": moment()}
    exposures = [claimed | {"user_id": user} for user in users]
    answer(server.service.post("/v1/exposures", json={"exposures": exposures}))
    metrics = eventually(lambda: "assign_srm_alarms" in (found := server.metrics()) and found)
    label = f'{{experiment="{key}"}}'
    assert metrics[f"assign_experiment_srm_alarm{label}"] == 1 <= metrics["assign_srm_alarms"]
    wrong = server.groups(key, users).count("treatment")
    assert metrics[f"assign_experiment_mismatches{label}"] == wrong


def test_requests_cannot_add_series(configured):
    def ask():
        for path in ("/", "/admin/", "/v1/experiments/", "/ofrep/v1/evaluate/flags/"):
            configured.admin.post(path + unique(), json={})
            configured.admin.get(path + unique())
        configured.admin.post("/v1/assign", json={"experiment": unique(), "user_id": 1})
        return {series for series in configured.metrics() if "route=" in series}

    configured.metrics()
    assert ask() == ask()
