"""The soak at its shortest, and proof that each of its checks can fail."""

from dataclasses import replace

import pytest

from benchmarks.soak import checks
from benchmarks.soak.faults import FAULTS
from benchmarks.soak.visits import HOLD_SECONDS

pytestmark = pytest.mark.parametrize("cluster", [HOLD_SECONDS], indirect=True)


@pytest.fixture(scope="module")
def soak(cluster):
    cluster.run(seconds=0)
    cluster.found = cluster.problems()
    return cluster


def test_every_fault_leaves_nothing_wrong_lost_or_doubled(soak):
    assert [spell.fault for spell in soak.spells] == list(FAULTS)
    assert len(soak.ledger.revisions) > 3
    assert soak.found == []


@pytest.mark.parametrize("field", ["group", "salt_fingerprint", "config_version"])
def test_a_falsified_answer_is_found(soak, field):
    question, given = next(each for each in soak.ledger.decisions if each[1]["group"])
    other = {
        "group": {"control": "treatment", "treatment": "control"}[given["group"]],
        "salt_fingerprint": "00000000",
        "config_version": given["config_version"] - 1,
    }
    ledger = replace(soak.ledger, decisions=[(question, given | {field: other[field]})])
    [problem] = checks.check_decisions(soak.replicas[0], ledger)
    assert problem.startswith("wrong assignment")


def test_a_reader_that_misses_or_repeats_a_row_is_found(soak):
    rows = soak.ledger.rows_read
    row = next(row for row in rows if row["experiment"] == "reported")
    for read, finding in [
        ([each for each in rows if each is not row], "the export missed"),
        ([*rows, dict(row)], "the export repeated"),
    ]:
        [problem] = checks.check_cursor(soak.replicas[0], replace(soak.ledger, rows_read=read))
        assert problem.startswith(finding)


def renamed_events_of(experiment):
    return f"""UPDATE events SET body = replace(body, '"id":"', '"id":"x')
        WHERE body LIKE '%%"experiment":"{experiment}"%%' """


DAMAGE = {
    "lost exposure in edited": (
        checks.check_exposures,
        "DELETE FROM first_exposures WHERE experiment = 'edited' AND user_id LIKE 'user-0-%%'",
    ),
    "lost event": (checks.check_events, renamed_events_of("itemised")),
    "miscounted events": (
        checks.check_events,
        "UPDATE packed_reservoirs SET received = received + 1 WHERE experiment = 'counted'",
    ),
    "wrong attribution": (
        checks.check_attribution,
        """UPDATE packed_reservoirs SET group_key = 'x' || group_key
            WHERE experiment = 'by-device' AND group_key = 'control'""",
    ),
    "the exposure of guest:fast": (
        checks.check_attribution,
        "UPDATE first_exposures SET counts_from = time + 3e7 WHERE unit_id = 'guest:fast'",
    ),
    "wrong exposure in by-device": (
        checks.check_visits_exposures,
        "UPDATE first_exposures SET time = time + 1 WHERE unit_id = 'phone:fast'",
    ),
    "lost verdict": (checks.check_verdicts, "DELETE FROM review_verdicts WHERE note = '6-0'"),
    "replay does not confirm": (checks.check_replay, renamed_events_of("edited")),
}


@pytest.mark.parametrize("finding", DAMAGE)
def test_real_damage_to_the_store_is_found(soak, finding):
    check, statement = DAMAGE[finding]
    server = soak.replicas[0]
    with server.database() as database, database.write() as connection:
        assert connection.exec_driver_sql(statement).rowcount
    assert any(problem.startswith(finding) for problem in check(server, soak.ledger))
