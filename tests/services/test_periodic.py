from unittest.mock import Mock

import pytest
from structlog.testing import capture_logs

from assign.services.periodic import PeriodicTask
from tests.support.waiting import eventually


def test_it_outlives_errors_and_logs_a_series_of_them_once():
    runs = []

    def work():
        runs.append(None)
        if len(runs) <= 3:
            raise OSError("away")

    task = PeriodicTask("sweep", 0.001, work)
    with capture_logs() as lines:
        task.start()
        eventually(lambda: len(runs) > 5)
        task.stop()
    events = [line["event"] for line in lines if line["event"].startswith("sweep")]
    assert events == ["sweep_failed", "sweep_recovered"]


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize("at_stop", [False, True])
def test_first_and_last_runs_need_not_wait_for_the_pause(at_start, at_stop):
    work = Mock()
    task = PeriodicTask("sweep", 3600, work, at_start=at_start, at_stop=at_stop, stop_seconds=30)
    task.start()
    task.stop()
    assert work.call_count == at_start + at_stop


def test_a_claimed_turn_is_kept_until_the_work_succeeds():
    work = Mock(side_effect=[OSError("away"), None])
    task = PeriodicTask("sweep", 1, work, claim=Mock(side_effect=[False, True, False, False]))
    counts = []
    for _ in range(4):
        task.run()
        counts.append(work.call_count)
    assert counts == [0, 1, 2, 2]
