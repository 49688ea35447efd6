from tests.support.admin import PHONE, Tab, check_accessible, follow, person
from tests.support.events import health, live, send
from tests.support.reviews import Draw
from tests.support.servers import answer, unique


def test_an_admin_sees_who_is_affected_and_then_erases(sqlite_server, browser):
    key, user_id = sqlite_server.create()["key"], unique("<b>user")
    answer(sqlite_server.service.post("/v1/assign", json={"experiment": key, "user_id": user_id}))
    hers = live(1, "hers", experiment=key, user_id=user_id)
    send(sqlite_server.service, hers + live(3, experiment=key))
    draw = Draw(sqlite_server, key, blind=False)
    draw.work(sqlite_server.admin)
    tab = Tab(browser, sqlite_server, person(sqlite_server, "admin"), viewport=PHONE)
    page = tab.page

    def ask_for(typed):
        page.goto("erasures")
        page.get_by_label("User id").fill(typed)
        follow(page.get_by_role("button", name="Continue"))
        page.get_by_role("heading", name=f"Erase {typed}?").wait_for()

    try:
        ask_for(user_id.upper())
        assert "No exposure is stored" in page.content()
        ask_for(user_id)
        assert "1 exposure, in 1 experiment" in page.content()
        check_accessible(page)
        assert health(sqlite_server, key)["erased_exposures"] == 0
        follow(page.get_by_role("button", name="Erase for good"))
        page.get_by_text("The user is erased.").wait_for()
        check_accessible(page)
        assert user_id[-8:] not in page.content() + page.url
        page.goto(f"experiments/{key}/health")
        assert "no longer stored" in page.content()
        page.goto(f"experiments/{key}/samples")
        assert "sampled, and 1 erased" in page.content()
        page.goto(f"draws/{draw.id}/report")
        assert "1 event of this draw was erased" in page.content()
        page.goto("history?kind=erasure")
        assert "requested erasure" in page.content()
    finally:
        tab.context.close()
    assert tab.problems == []


def test_the_page_gives_true_figures_and_is_not_green_for_nothing(sqlite_server):
    key, user_id = sqlite_server.create()["key"], unique("user")
    send(sqlite_server.service, live(4, unique("hers"), experiment=key, user_id=user_id))
    draw, admin = Draw(sqlite_server, key, blind=False), person(sqlite_server, "admin")

    def erase(typed):
        return admin.submit("/erasures", user_id=typed, confirmed="yes").text

    missed, done, again = erase(user_id.upper()), erase(user_id), erase(user_id)
    assert "and 4 sampled events are gone" in done
    assert f'/draws/{draw.id}">' in done
    assert "Nothing matched this id" in missed
    assert "already erased" in again
    assert "The user is erased" not in missed + again
