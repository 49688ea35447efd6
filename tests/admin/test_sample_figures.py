"""The Samples tab and a draw's report say which phases they cover, and which figures are exact."""

from tests.support.admin import fields
from tests.support.events import live, samplers, send
from tests.support.reviews import Draw


def test_the_current_phase_is_shown_and_frozen_unless_all_are_asked_for(sqlite_server, staff):
    server, visitor = sqlite_server, staff("editor")
    key = server.create(samplers=samplers(5))["key"]
    page, about = f"/experiments/{key}/samples", {"experiment": key, "group": "control"}
    send(server.service, live(1_234, "first", value=0.1, **about))
    assert "Phase" not in visitor.get(page).text
    weights = [{"key": "control", "weight": 9}, {"key": "treatment", "weight": 1}]
    server.change(key, groups=weights, confirm_moves=True)
    assert "Nothing was sampled in phase 2" in visitor.get(page).text
    send(server.service, live(2_000, "second", value=1.25, **about))

    for query, count, total in [
        ("", "2,000", "2,500"),
        ("?phase=1&sampler=weighted", "1,234", "123.40"),
        ("?phase=all", "3,234", "2,623.40"),
    ]:
        text = visitor.get(page + query).text
        assert f">{count}<" in text
        assert f">{total}<" in text
        assert ("This pools phases 1 and 2" in text) == (query == "?phase=all")
    assert "second" not in visitor.get(f"{page}.csv?sampler=uniform&phase=1").text
    assert [visitor.get(f"{page}?phase={bad}").status_code for bad in (3, "x")] == [404, 422]

    form = f"/experiments/{key}/draws/new"
    assert fields(visitor.get(form))["phase"] == "2"
    frozen = visitor.submit(form, phase="1").headers["location"].removeprefix("/admin")
    assert "<dt>Phase</dt><dd>1</dd>" in visitor.get(frozen).text
    pooled = Draw(server, key)
    pooled.work(server.admin, lambda payload: "OK")
    pooled.close()
    report = visitor.get(f"/draws/{pooled.id}/report").text
    assert "This pools phases 1 and 2" in report
    assert "2,623.40" in report
