import pytest

from assign.errors import Conflict
from assign.services.config import metrics
from assign.services.config.experiments import create_experiment
from assign.services.config.settings.experiment_settings import NewExperiment
from assign.services.config.snapshots import LiveConfig
from assign.store.config.records import config_items
from tests.support.servers import HALVES, answer, unique


def create(server, **settings):
    body = {"key": unique("metric"), "kind": "sum", "event": "purchase"} | settings
    return answer(server.admin.post("/v1/metrics", json=body), 201)["key"]


def refusal(response, status=422):
    return answer(response, status)["error"]


def test_a_metric_is_created_changed_listed_and_deleted_with_its_history(server):
    filters = [{"attribute": "value", "op": "gt", "value": 5}]
    key = create(server, filters=filters, window_seconds=3_600, cap_percentile=99)
    admin, path = server.admin, f"/v1/metrics/{key}"
    change = {"revision": 1, "cap_percentile": None, "better": "lower", "reason": "Refunds"}
    changed = answer(admin.patch(path, json=change))
    kept = {"kind": "sum", "filters": filters, "window_seconds": 3_600, "cap_percentile": None}
    assert changed.items() >= (kept | {"revision": 2, "better": "lower"}).items()
    assert changed == answer(admin.get(path))
    assert changed in answer(admin.get("/v1/metrics"))["metrics"]
    assert refusal(admin.patch(path, json=change), 409)["code"] == "stale_revision"
    again = {"key": key, "kind": "count", "event": "x"}
    assert refusal(admin.post("/v1/metrics", json=again), 409)["code"] == "exists"

    assert admin.delete(path).status_code == 204
    assert refusal(admin.get(path), 404)["code"] == "unknown_metric"
    history = answer(admin.get("/v1/history", params={"kind": "metric", "key": key}))["changes"]
    assert [each["action"] for each in history] == ["deleted", "changed", "created"]
    assert [each["field"] for each in history[1]["differences"]] == ["cap_percentile", "better"]


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"kind": "median"}, "kind"),
        ({"event": None}, "event"),
        ({"kind": "conversion", "cap_value": 5}, "cap_value"),
        ({"cap_value": 5, "cap_percentile": 99}, "cap_percentile"),
        ({"cap_percentile": 0.99}, "cap_percentile"),
        ({"window_seconds": 0}, "window_seconds"),
        ({"delay_seconds": 10**12}, "delay_seconds"),
        ({"numerator": "other"}, "numerator"),
        ({"kind": "ratio", "numerator": "a", "denominator": "b"}, "event"),
        ({"kind": "ratio", "event": None, "numerator": "a"}, "denominator"),
        ({"kind": "ratio", "event": None, "numerator": "absent", "denominator": "b"}, "numerator"),
        ({"filters": [{"attribute": "app", "op": "version_gt", "value": "1"}]}, "filters[0]"),
        ({"filters": [{"attribute": "user_id", "op": "not_in", "value": ["qa"]}]}, "filters[0]"),
        ({"filters": [{"attribute": "n", "op": "gt", "value": "many"}]}, "filters[0].value"),
    ],
)
def test_a_bad_metric_names_its_field_and_is_not_saved(sqlite_server, settings, field):
    body = {"key": "refused", "kind": "sum", "event": "purchase"} | settings
    assert refusal(sqlite_server.admin.post("/v1/metrics", json=body))["field"] == field
    assert sqlite_server.admin.get("/v1/metrics/refused").status_code == 404


def test_a_metric_in_use_stays_and_ratios_do_not_nest(server):
    admin, parts = server.admin, {"numerator": create(server), "denominator": create(server)}
    as_ratio = {"kind": "ratio", "event": None} | parts
    ratio, part = create(server, **as_ratio), f"/v1/metrics/{parts['denominator']}"
    key = server.create(metrics=[{"key": ratio, "role": "guardrail"}])["key"]
    assert key in refusal(admin.delete(f"/v1/metrics/{ratio}"), 409)["message"]
    assert ratio in refusal(admin.delete(part), 409)["message"]

    nested = as_ratio | {"key": "nested", "numerator": ratio}
    assert refusal(admin.post("/v1/metrics", json=nested))["field"] == "numerator"
    turned = as_ratio | {"revision": 1, "denominator": create(server)}
    assert refusal(admin.patch(part, json=turned))["field"] == "kind"

    server.change(key, metrics=[])
    assert [admin.delete(path).status_code for path in (f"/v1/metrics/{ratio}", part)] == [204, 204]


def test_an_experiments_plan_changes_no_decision_and_reaches_no_sdk(server):
    before, metric = server.create(), create(server, event="secret-event")
    key = before["key"]
    assert (before["metrics"], before["planned_units"], before["control"]) == ([], 20_000, None)

    def definition():
        config = server.service.get("/v1/config")
        assert metric not in config.text
        assert "secret-event" not in config.text
        return next(each for each in config.json()["experiments"] if each["key"] == key)

    served = definition()
    after = server.change(key, metrics=[{"key": metric}], planned_units=500, control="treatment")
    assert after["metrics"] == [{"key": metric, "role": "goal"}]
    assert (definition(), after["phases"]) == (served, before["phases"])

    for change, field in [
        ({"metrics": [{"key": "absent"}]}, "metrics[0].key"),
        ({"metrics": [{"key": metric}] * 2}, "metrics[1].key"),
        ({"metrics": [{"key": metric, "role": "main"}]}, "metrics[0].role"),
        ({"groups": HALVES[:1], "confirm_moves": True}, "control"),
        ({"planned_units": 0}, "planned_units"),
    ]:
        refused = server.admin.patch(f"/v1/experiments/{key}", json={"revision": 2} | change)
        assert refusal(refused)["field"] == field


def test_workers_hold_the_metrics_and_an_unreadable_one_stops_nothing_else(database):
    def add(key):
        metrics.create_metric(database, "t", metrics.NewMetric(key=key, kind="count", event=key))

    config = LiveConfig(database)
    for key in ("gone", "newer", "kept"):
        add(key)
    create_experiment(
        database, "t", NewExperiment(key="e", groups=HALVES, metrics=[{"key": "kept"}])
    )
    with database.write() as connection:
        for key in ("newer", "e"):
            row = connection.execute(config_items.select().filter_by(key=key)).one()
            update = config_items.update().filter_by(key=key)
            connection.execute(update.values(document=row.document | {"quantile": 0.5}))
    metrics.delete_metric(database, "t", "gone")

    loaded = config.current
    assert (list(loaded.metrics), list(loaded.unreadable_metrics)) == (["kept"], ["newer"])
    assert loaded.metric_events == {"kept", "newer"}
    assert [each.key for each in metrics.list_metrics(database)] == ["kept"]
    create_experiment(
        database, "t", NewExperiment(key="f", groups=HALVES, metrics=[{"key": "newer"}])
    )
    for key, cause in (("newer", "unreadable"), ("kept", "used by e")):
        with pytest.raises(Conflict, match=cause):
            metrics.delete_metric(database, "t", key)


def test_an_erasure_takes_the_id_out_of_a_metric_and_its_history(sqlite_server):
    admin, user = sqlite_server.admin, unique("tester")
    filters = [{"attribute": "userId", "op": "not_in", "value": [user, "other"]}]
    key = create(sqlite_server, filters=filters, description=f"Without {user}")
    assert admin.post("/v1/erasures", json={"user_id": user}).is_success
    shown = admin.get(f"/v1/metrics/{key}").text + admin.get("/v1/history?kind=metric").text
    assert (user in shown, "other" in shown) == (False, True)
