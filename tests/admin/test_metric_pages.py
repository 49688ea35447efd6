import html
import re

from playwright.sync_api import expect

from assign.stats.sample_size import Baseline, units_needed
from tests.support.admin import check_accessible, fields, follow
from tests.support.events import live, send
from tests.support.servers import answer, unique
from tests.support.waiting import eventually


def stored(server, key, kind="metrics"):
    return answer(server.admin.get(f"/v1/{kind}/{key}"))


def test_an_owner_defines_a_metric_and_plans_an_experiment_by_it(sqlite_server, staff, open_page):
    page, metric, key = open_page(sqlite_server, staff("editor")), unique("spend"), unique()
    page.goto("new-metric")
    page.get_by_label("Key", exact=True).fill(metric)
    page.get_by_label("Event", exact=True).fill("<b>purchase")
    expect(page.get_by_label("At a percentile")).to_be_hidden()
    page.get_by_label("Kind").select_option("sum")
    page.get_by_label("At a percentile").fill("99")
    page.get_by_label("Window").fill("7")
    page.get_by_role("button", name="Add a condition").click()
    page.get_by_label("Attribute").fill("country")
    page.get_by_label("Value", exact=True).fill("US, DE")
    follow(page.get_by_role("button", name="Create metric"))
    expect(page.locator("main")).to_contain_text("Must be a length of time")
    check_accessible(page)
    page.get_by_label("Window").fill("7 days")
    follow(page.get_by_role("button", name="Create metric"))
    for words in (
        "“<b>purchase” events",
        "country is one of US, DE",
        "for 7 days",
        "Percentile 99",
    ):
        expect(page.locator("main")).to_contain_text(words)

    page.goto("new-experiment")
    page.get_by_label("Key", exact=True).fill(key)
    page.get_by_role("button", name="Add a metric").click()
    page.get_by_label("Metric", exact=True).select_option(metric)
    page.get_by_label("Compare with").fill("treatment")
    page.get_by_label("Segments").fill("country, platform")
    page.get_by_label("Weight").first.fill("10")
    page.get_by_label("End (UTC)").fill("2099-01-01T00:00")
    page.get_by_role("button", name="Calculate").click()
    units = sum(units_needed(Baseline(0.05), 0.1, [50, 10], has_planned_end=True))
    expect(page.get_by_label("Planned size")).to_have_value(f"{units:,}")
    follow(page.get_by_role("button", name="Create draft"))
    expect(page.locator("main")).to_contain_text(f"Planned for {units:,} users")
    saved = stored(sqlite_server, key, "experiments")
    assert saved["metrics"] == [{"key": metric, "role": "goal"}]
    assert (saved["control"], saved["segments"]) == ("treatment", ["country", "platform"])


def test_an_edit_keeps_a_colleagues_change_and_drops_what_the_kind_hides(sqlite_server, staff):
    editor, key = staff("editor"), unique("metric")
    filters = [{"any": [{"attribute": "plan", "op": "in", "value": ["42", 7]}]}]
    body = {"key": key, "kind": "sum", "event": " odd ", "cap_value": 0.1, "filters": filters}
    before = answer(sqlite_server.admin.post("/v1/metrics", json=body | {"delay_seconds": 61}), 201)
    url = f"/metrics/{key}/edit"
    assert editor.submit(url, do="save").status_code == 303
    assert stored(sqlite_server, key) == before

    opened = fields(editor.get(url))
    sqlite_server.admin.patch(f"/v1/metrics/{key}", json={"revision": 1, "better": "lower"})
    stale = editor.post(url, data=opened | {"kind": "conversion", "do": "save"})
    assert stale.status_code == 409
    assert editor.post(url, data=fields(stale) | {"do": "save"}).status_code == 303
    after = stored(sqlite_server, key)
    assert (after["kind"], after["better"], after["cap_value"]) == ("conversion", "lower", None)
    assert editor.act(f"/metrics/{key}/delete").status_code == 303
    assert editor.get(f"/metrics/{key}").status_code == 404


def test_the_calculator_does_not_count_on_an_end_that_was_set_after_the_start(sqlite_server, staff):
    key = sqlite_server.create()["key"]
    typed = {"end_at": "2099-01-01T00:00", "do": "plan"}
    planned = fields(staff("editor").submit(f"/experiments/{key}/edit", typed))["planned_units"]
    assert planned == f"{sum(units_needed(Baseline(0.05), 0.1, [1, 1])):,}"


def test_a_metric_shows_its_data_and_gives_the_calculator_a_baseline(sqlite_server, staff):
    server, editor, name = sqlite_server, staff("editor"), unique("paid")
    key = server.create(assigned_elsewhere=True, metrics=[], unit=name)["key"]
    events = [each | {"attributes": {name: each["user_id"]}} for each in live(200, name, name=name)]
    exposure = {"experiment": key, "group": "control"}
    exposures = [exposure | {f: e[f] for f in ("user_id", "time", "attributes")} for e in events]
    answer(server.service.post("/v1/exposures", json={"exposures": exposures}))
    send(server.service, events[:50])
    assert f'<option value="{name}">' in editor.get("/new-metric").text
    answer(
        server.admin.post("/v1/metrics", json={"key": name, "kind": "conversion", "event": name}),
        201,
    )
    eventually(
        lambda: f"It has <code>{name}</code> events from" in editor.get(f"/metrics/{name}").text, 60
    )

    page = editor.submit(f"/experiments/{key}/edit", {"metric": f"metric:{name}", "do": "plan"})
    assert fields(page)["planned_units"] == f"{sum(units_needed(Baseline(0.25), 0.1, [1, 1])):,}"
    assert f"From the 200 units in control of {key}." in page.text
    query = {"metric": f"metric:{name}", "unit": name}
    assert "From the 200" not in staff("reviewer").get("/calculator", params=query).text
    link = re.search(r'/new-experiment\?[^"]+', editor.get("/calculator?unit=shop").text)[0]
    assert fields(editor.get(html.unescape(link)))["unit"] == "shop"
