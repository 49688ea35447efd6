import random

import pytest

from assign.stats.agreement import agreement, leading


def by_item(*reviewers):
    """Each reviewer's verdicts are one string, with a dot where they gave none."""
    return [[v for v in item if v != "."] for item in zip(*reviewers, strict=True)]


# The worked examples in Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011).
@pytest.mark.parametrize(
    ("reviewers", "alpha"),
    [
        (("0100000010", "1110010000"), 0.095),
        (("aabbdcccedda", "babbbccceddd"), 0.692),
        (("123321412...", "1233224125.3", ".3332342251.", "12332441251."), 0.743),
    ],
)
def test_alpha_has_its_published_values(reviewers, alpha):
    assert agreement(by_item(*reviewers)).alpha == pytest.approx(alpha, abs=0.0005)


def test_reviewers_who_guess_agree_often_but_not_beyond_chance():
    rng = random.Random(1)
    found = agreement([rng.choices("ab", (9, 1), k=2) for _ in range(5_000)])
    assert found.observed == pytest.approx(0.82, abs=0.02)
    assert found.alpha == pytest.approx(0, abs=0.05)


def test_only_items_with_two_verdicts_are_compared():
    found = agreement(by_item("aab.", "ab.."))
    assert (found.items, found.disputed, found.observed) == (2, 1, 0.5)
    assert agreement(by_item("ab..", "..ab")) is None


def test_alpha_is_undefined_where_only_one_verdict_was_used():
    assert agreement(by_item("aa", "aa")).alpha is None
    assert agreement(by_item("ab", "ab")).alpha == 1


@pytest.mark.parametrize(
    ("verdicts", "leaders"), [("abb", "b"), ("ab", "ab"), ("ba", "ba"), ("cabba", "ab"), ("", "")]
)
def test_the_most_frequent_verdicts_lead_in_the_order_given(verdicts, leaders):
    assert leading(list(verdicts)) == tuple(leaders)
