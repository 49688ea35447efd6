import math

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp
from scipy.stats import chi2, dirichlet_multinomial, multinomial

from assign.audit import srm_test
from assign.errors import Invalid
from assign.stats.srm import ALARM_LEVEL, log_bayes_factor


@pytest.mark.parametrize(
    ("counts", "shares", "alarm"),
    [
        ([950, 50], [95, 5], False),
        ([0, 500, 500], [1, 1, 1], True),
        ([0, 500, 500], [0, 1, 1], False),
        ([1, 500, 500], [0, 1, 1], True),
        ([200, 20], [1, 1], True),
        ([44_700, 45_489], [500_000, 500_000], False),
        ([0, 0], [1, 1], False),
        ([1_000], [1], False),
        ([5 * 10**11, 5 * 10**11], [1e308, 1e308], False),
        ([10**12, 0], [1, 999_999], True),
    ],
)
def test_alarms(counts, shares, alarm):
    result = srm_test(counts, shares)
    assert result.alarm is alarm
    assert 0 <= result.p_value <= 1


def test_the_bayes_factor_is_the_ratio_of_the_two_likelihoods():
    counts, shares = [130, 290, 580], np.array([0.1, 0.3, 0.6])
    expected = dirichlet_multinomial.logpmf(counts, 100 * shares, 1_000)
    expected -= multinomial.logpmf(counts, 1_000, shares)
    assert log_bayes_factor(counts, [1, 3, 6], 100) == pytest.approx(expected)
    factor = math.exp(log_bayes_factor([44_700, 45_489], [1, 1], 10_000))
    assert factor == pytest.approx(7.0607, abs=5e-5)


def test_the_largest_concentration_alone_would_miss_200_against_20():
    assert math.exp(-log_bayes_factor([200, 20], [1, 1], 10_000)) > ALARM_LEVEL


def test_the_p_value_is_one_over_the_mean_bayes_factor():
    c = np.array([100, 1_000, 10_000])
    logs = gammaln(c) - gammaln(c + 1_000) + 1_000 * math.log(2)
    logs += gammaln(c / 2 + 560) + gammaln(c / 2 + 440) - 2 * gammaln(c / 2)
    assert srm_test([560, 440], [1, 1]).p_value == pytest.approx(3 / math.exp(logsumexp(logs)))


def chance_of_ever_alarming(alarms, share, users):
    """Exact, for a look after every user: walks the distribution of the streams still quiet."""
    quiet, fewest, alarmed = np.array([1.0]), 0, 0.0
    for total in range(1, users + 1):
        quiet = np.convolve(quiet, [1 - share, share])
        # The evidence is convex in the count, so alarms come only at the two ends.
        while alarms(fewest, total):
            alarmed, quiet, fewest = alarmed + quiet[0], quiet[1:], fewest + 1
        while alarms(fewest + len(quiet) - 1, total):
            alarmed, quiet = alarmed + quiet[-1], quiet[:-1]
    return alarmed


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_an_a_a_stream_checked_at_every_step_keeps_the_stated_rate(share):
    def ours(count, total):
        return srm_test([count, total - count], [share, 1 - share]).alarm

    critical = chi2.isf(ALARM_LEVEL, 1)

    def repeated_chi_square(count, total):
        return (count - total * share) ** 2 / (total * share * (1 - share)) >= critical

    assert ALARM_LEVEL / 10 < chance_of_ever_alarming(ours, share, 4_000) <= ALARM_LEVEL
    assert chance_of_ever_alarming(repeated_chi_square, share, 4_000) > 10 * ALARM_LEVEL


@pytest.mark.parametrize(
    ("counts", "shares"),
    [
        ([1], [1, 1]),
        ([-1, 1], [1, 1]),
        ([1, 1], [0, 0]),
        ([1, 1], [1, math.nan]),
        ([], []),
        ([10**18, 10**18], [1, 1]),
    ],
)
def test_impossible_input_is_refused(counts, shares):
    with pytest.raises(Invalid):
        srm_test(counts, shares)
