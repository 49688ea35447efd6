import json

import pytest

from assign.errors import Invalid
from assign.services.config.settings.durations import duration_text, read_duration

GROUPS = ["--group", "old=1", "--group", "new=1"]


def test_metrics_and_an_experiments_plan_from_the_command_line(cli):
    def run(*arguments):
        return json.loads(cli(*arguments).stdout)

    settings = ["--kind", "sum", "--event", "purchase", "--window", "7d", "--cap-value", "500"]
    assert run("metric", "create", "revenue", *settings)["window_seconds"] == 604_800
    changed = run("metric", "change", "revenue", "--cap-value", "", "--delay", "36 hours")
    assert (changed["cap_value"], changed["delay_seconds"]) == (None, 129_600)
    assert "such as 7 days" in cli("metric", "change", "revenue", "--window", "7", status=2).stderr

    plan = ["--metric", "revenue=guardrail", "--control", "new", "--planned-units", "900"]
    made = run("experiment", "create", "shop", *GROUPS, *plan)
    assert made["metrics"] == [{"key": "revenue", "role": "guardrail"}]
    assert (made["control"], made["planned_units"]) == ("new", 900)
    assert cli("metric", "list").stdout.split()[-5:] == [
        "revenue",
        "sum",
        "purchase",
        "higher",
        "shop",
    ]
    assert "used by shop" in cli("metric", "delete", "revenue", status=1).stderr

    cleared = run("experiment", "change", "shop", "--metric", "", "--control", "")
    assert (cleared["metrics"], cleared["control"]) == ([], None)
    cli("metric", "delete", "revenue")
    assert "metrics" not in run("export")


def test_a_file_carries_metrics_in_any_order_and_is_all_or_nothing(cli):
    def apply(document, **how):
        return cli("apply", "-", input=json.dumps(document), **how)

    groups = [{"key": "old", "weight": 1}, {"key": "new", "weight": 1}]
    by_hand = {
        "format": 1,
        "metrics": [
            {"key": "basket", "kind": "ratio", "numerator": "revenue", "denominator": "orders"},
            {"key": "revenue", "kind": "sum", "event": "purchase"},
            {"key": "orders", "kind": "count", "event": "purchase"},
        ],
        "experiments": [{"key": "shop", "groups": groups, "metrics": [{"key": "basket"}]}],
    }
    lacking = by_hand | {"metrics": by_hand["metrics"][:2]}
    assert "metrics[0].denominator: no metric 'orders'" in apply(lacking, status=1).stderr
    assert "revenue" not in cli("metric", "list").stdout
    apply(by_hand)
    assert "already matches" in apply(by_hand).stderr

    exported = json.loads(cli("export").stdout)
    apply(exported, store="copy")
    assert json.loads(cli("export", store="copy").stdout) == exported
    edit = {"format": 1, "metrics": [{"key": "revenue", "cap_percentile": 99}]}
    assert apply(edit).stdout.splitlines() == [
        "changed metric revenue: cap_percentile",
        "  Cap percentile: (none) → 99.0",
    ]
    assert apply(exported).stdout.splitlines() == [
        "changed metric revenue: cap_percentile",
        "  Cap percentile: 99.0 → (none)",
    ]


def test_durations_are_read_as_they_are_shown():
    for seconds in (0, 1, 90, 1_800, 129_600, 604_800):
        assert read_duration(duration_text(seconds)) == seconds
    assert [read_duration(text) for text in ("1.5H", " 2 weeks", "30s")] == [5_400, 1_209_600, 30]
    for unclear in ("7", "5m", "5ms", "-1d", "a week", ""):
        with pytest.raises(Invalid):
            read_duration(unclear)
