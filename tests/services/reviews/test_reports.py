import csv
import io

import pytest

from tests.support.reviews import GROUPS, Draw, event_id, experiment_with_events
from tests.support.servers import answer

FIRST, SECOND = GROUPS


def rates(draw, verdict, measure="count"):
    found = draw.get("report")["results"]["rates"]
    return {r["group"]: r for r in found if (r["verdict"], r["measure"]) == (verdict, measure)}


def table(server, draw, name):
    response = server.admin.get(f"{draw.path}/{name}/export")
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def test_a_draw_of_every_event_gives_exact_rates_by_count_and_value(server):
    draw = Draw(server, experiment_with_events(server), "weighted")
    verdicts = {(0, 0): None, (0, 3): "Problem", (1, 0): "Problem", (1, 1): "Problem"}
    draw.work(server.admin, lambda event: verdicts.get((event["g"], event["n"]), "OK"))
    draw.close()

    by_count, by_value = rates(draw, "Problem"), rates(draw, "Problem", "value")
    assert (by_count[FIRST]["count"], by_count[FIRST]["of"]) == (1, 3)
    for estimate, expected in [
        (by_count[FIRST]["rate"], 1 / 3),
        (by_count[SECOND]["difference"], 1 / 2 - 1 / 3),
        (by_value[FIRST]["rate"], 13.5 / 37.5),
        (by_value[SECOND]["rate"], 22 / 48),
        (rates(draw, None)[FIRST]["rate"], 1 / 4),
    ]:
        assert list(estimate.values()) == pytest.approx([expected] * 3)
    assert by_count[FIRST]["difference"] is None


def test_a_gap_cuts_its_group_short_until_someone_takes_it_over(server, reviewers):
    idle, busy, _ = reviewers(server)
    draw = Draw(server, experiment_with_events(server, 6), size=4, blind=False)
    held = draw.claim(idle)
    assert len(draw.work(busy)) == 7
    report = draw.get("report")
    assert report["progress"]["gaps"] == 1
    counted = {
        key: (g["counted"], g["after_gap"]) for key, g in report["results"]["groups"].items()
    }
    assert counted == dict.fromkeys(GROUPS, (4, 0)) | {held["group"]: (0, 3)}
    assert rates(draw, "OK")[held["group"]]["rate"] is None

    answer(draw.judge(busy, draw.claim(busy, take_over=True)))
    assert draw.get("report")["progress"]["gaps"] == 0
    filled = rates(draw, "OK")[held["group"]]
    assert (filled["of"], filled["rate"]["value"]) == (4, 1)
    assert filled["rate"]["low"] < 1  # Two events were not drawn; the seed sets how far below.


def test_disagreement_is_settled_and_measured(sqlite_server, reviewers):
    draw = Draw(sqlite_server, experiment_with_events(sqlite_server), reviewers_per_item=3)
    # For events 0 to 3 of each group: outvoted, a tie, one verdict among skips, and only skips.
    said = [["OK", "Problem", None, None], ["Problem", "OK", "OK", None], ["Problem", *[None] * 3]]
    for client, own in zip(reviewers(sqlite_server), said, strict=True):
        draw.work(client, lambda event, own=own: own[event["n"]])
    draw.close()
    results = draw.get("report")["results"]
    assert [rates(draw, v)[FIRST]["count"] for v in ("Problem", "OK", None)] == [1, 1, 1]
    assert results["groups"][FIRST]["unresolved"] == 1
    assert results["groups"][FIRST]["skipped"] == 1
    assert (results["agreement"]["items"], results["agreement"]["disputed"]) == (4, 4)


def test_a_user_is_one_item_with_a_timeline(server):
    draw = Draw(server, experiment_with_events(server, 7, users=3), "users")
    assert draw.get("review")["items"] == 6
    items = draw.work(server.admin, lambda event: "Problem" if event["n"] % 3 == 0 else "OK")
    timelines = sorted([event["payload"]["n"] for event in item["events"]] for item in items)
    assert timelines == [[0, 6, 3]] * 2 + [[2, 5]] * 2 + [[4, 1]] * 2
    draw.close()
    assert rates(draw, "Problem")[FIRST]["rate"]["value"] == pytest.approx(1 / 3)
    assert {row["event_id"] for row in table(server, draw, "verdicts")} == {""}


def test_exports_keep_formulas_as_text_and_numbers_as_numbers(sqlite_server):
    draw = Draw(sqlite_server, experiment_with_events(sqlite_server, 1), "recent")
    note = '=SUM(A1:A9)\nand "more", too'
    items = draw.work(sqlite_server.admin, lambda event: ["OK", "Problem"][event["g"]], note=note)
    draw.close()
    verdicts = table(sqlite_server, draw, "verdicts")
    assert [(r["event_id"], r["note"]) for r in verdicts] == [
        (event_id(item), f"'{note}") for item in items
    ]
    row = table(sqlite_server, draw, "report")[1]
    shown = [row[name] for name in ("verdict", "measure", "group", "baseline", "difference")]
    assert shown == ["OK", "recency", SECOND, FIRST, "-1.0"]


def test_an_empty_draw_can_be_closed_and_reported(server):
    draw = Draw(server, server.create()["key"])
    assert draw.claim(server.admin) is None
    draw.close()
    assert {rate["rate"] for rate in draw.get("report")["results"]["rates"]} == {None}
