import standardwebhooks
from playwright.sync_api import expect

from tests.support.admin import PHONE, check_accessible, follow, person
from tests.support.events import moment
from tests.support.receivers import LOOPBACK, Receiver
from tests.support.servers import Server, answer, unique


def test_an_admin_sets_up_a_webhook_tests_it_and_sees_why_it_fails(tmp_path, open_page):
    with (
        Receiver() as receiver,
        Server(tmp_path, env={"ASSIGN_WEBHOOK_NETWORKS": LOOPBACK}) as server,
    ):
        page = open_page(server, person(server, "admin"))
        page.goto("new-webhook")
        page.get_by_label("URL", exact=True).fill(receiver.url.replace("127.0.0.1", "127.0.0.2"))
        page.get_by_label("A new draw needs verdicts").uncheck()
        follow(page.get_by_role("button", name="Create webhook"))
        expect(page.get_by_text("ASSIGN_WEBHOOK_NETWORKS does not list it")).to_be_visible()
        page.get_by_label("URL", exact=True).fill(receiver.url)
        follow(page.get_by_role("button", name="Create webhook"))
        secret = page.locator(".snippet code").inner_text()
        page.reload()
        [webhook] = answer(server.admin.get("/v1/webhooks"))["webhooks"]
        assert "review_waiting" not in webhook["events"]

        follow(page.get_by_role("button", name="Send a test"))
        expect(page.get_by_text("The last attempt was delivered.")).to_be_visible()
        [test] = receiver.received
        assert standardwebhooks.Webhook(secret).verify(test.body, test.headers)["type"] == "test"
        receiver.answer = 500
        follow(page.get_by_role("button", name="Send a test"))
        expect(page.locator(".banner.bad")).to_contain_text("The receiver answered 500")
        check_accessible(page)

        seen = page.content() + (server.folder / "log").read_text()
        for path in ("webhooks", "history", f"webhooks/{webhook['id']}/edit"):
            page.goto(path)
            seen += page.content()
        assert secret not in seen
        assert "private-path" not in seen
        page.get_by_label("A new draw needs verdicts").check()
        follow(page.get_by_role("button", name="Save"))
        expect(page.get_by_text("Alerts: all.")).to_be_visible()
        page.get_by_role("button", name="Delete").first.click()
        follow(page.get_by_role("dialog").get_by_role("button", name="Delete"))
        expect(page.get_by_text("No alerts are sent yet")).to_be_visible()


def test_an_owner_plans_a_ramp_sees_it_halt_and_resumes_it(sqlite_server, staff, open_page):
    key, editor = unique(), staff("editor")
    typed = {"key": key, "ramp_plan": "1% for a day, 10% for two, then 50%", "do": "save"}
    refused = editor.submit("/new-experiment", typed | {"ramp_plan": "9% for a day, then 5%"})
    assert "Must rise" in refused.text
    assert editor.submit("/new-experiment", typed, pause_on_harm="yes").status_code == 303
    started = sqlite_server.change(key, status="running")
    assert (started["traffic"], started["pause_on_harm"]) == (1, True)
    assert "Next: <strong>10%</strong> on" in editor.get(f"/experiments/{key}").text
    assert editor.submit(f"/experiments/{key}/edit", name="New", do="save").status_code == 303

    sqlite_server.change(key, traffic=0.5)
    misspelt = {"experiment": key, "user_id": "someone", "group": "Control", "time": moment()}
    sqlite_server.service.post("/v1/exposures", json={"exposures": [misspelt]})
    page = open_page(sqlite_server, editor, viewport=PHONE)
    page.goto(f"experiments?q={key}")
    alerts = page.get_by_role("region", name="Needs attention").get_by_role("link")
    expect(alerts).to_contain_text(["has refused reports", "halted at 0.5%"])
    check_accessible(page)
    follow(alerts.last)
    expect(page.get_by_text("The traffic was lowered by hand.")).to_be_visible()
    check_accessible(page)
    follow(page.get_by_role("link", name="Resume the plan"))
    follow(page.get_by_role("button", name="Resume the plan"))
    expect(page.get_by_text("The ramp plan is resumed.")).to_be_visible()
    assert "resumed the ramp plan of" in editor.get(f"/experiments/{key}/history").text
