"""An imported experiment under the changes that any experiment can get."""

from collections import Counter

import pytest

from assign.audit import srm_test
from assign.engine.explanation import explain
from assign.errors import Conflict, Invalid
from assign.services.config import previews, revisions
from assign.services.config.records import HoldoutShare, LayerShare
from assign.services.config.settings.experiment_settings import Group
from tests.support.origins import (
    NOW,
    changed,
    compiled,
    growthbook_payload,
    ours,
    plain,
    strategy,
    translated,
    unleash_payload,
    variants,
)

USERS = plain(f"user-{number}" for number in range(10_000))
AB = [{"key": "a"}, {"key": "b"}]
PAYLOADS = {
    "growthbook": growthbook_payload(meta=AB, coverage=0.4, namespace=["n", 0.2, 1]),
    # A total weight of 2 leaves no slots to hand over.
    "unleash": unleash_payload(strategy("40", variants=variants(a=1, b=1))),
}


@pytest.fixture(autouse=True)
def _seeded_salts(monkeypatch):
    salts = (f"{number:032x}" for number in range(1, 100))
    monkeypatch.setattr(revisions, "new_salt", lambda: next(salts))


@pytest.fixture(params=PAYLOADS)
def experiment(request, _seeded_salts):
    return translated(request.param, PAYLOADS[request.param])


def weighted(experiment, **weights):
    return changed(experiment, groups=[Group(key=k, weight=w) for k, w in weights.items()])


def groups(experiment):
    return [answer and answer[0] for answer in ours(experiment, USERS)]


def assert_preview_is_right(before, after):
    counts = Counter(
        "outside" if not old and not new
        else "entering" if not old
        else "leaving" if not new
        else "staying" if old == new
        else "moving"
        for old, new in zip(groups(before), groups(after), strict=True)
    )  # fmt: skip
    preview = previews.compare(before, after)
    for kind in ("entering", "leaving", "moving", "staying"):
        share = getattr(preview, f"percent_{kind}") / 100
        four_sigma = 4 * (share * (1 - share) / len(USERS)) ** 0.5
        assert counts[kind] / len(USERS) == pytest.approx(share, abs=four_sigma), kind
    return preview


def test_a_ramp_moves_nobody_and_needs_no_confirmation(experiment):
    preview = assert_preview_is_right(experiment, changed(experiment, traffic=90))
    assert preview.percent_entering > 0 == preview.percent_moving == preview.percent_leaving
    assert not preview.needs_confirmation


@pytest.mark.parametrize(
    ("weights", "least"), [({"a": 40, "b": 60}, 0.1), ({"a": 1, "b": 1, "c": 1}, 1 / 3)]
)
def test_new_weights_move_the_fewest_users_and_later_ramps_none(experiment, weights, least):
    after = weighted(experiment, **weights)
    with pytest.raises(Conflict, match="confirm"):
        revisions.require_confirmation(experiment, after, confirmed=False)
    preview = assert_preview_is_right(experiment, after)
    assert preview.percent_entering == preview.percent_leaving == 0
    enrolled = preview.percent_moving + preview.percent_staying
    assert preview.percent_moving / enrolled == pytest.approx(least, abs=1e-3)

    wider = changed(after, traffic=100)
    assert assert_preview_is_right(after, wider).percent_moving == 0
    total = sum(weights.values())
    assert wider.phases[-1].shares == pytest.approx(
        {k: w / total for k, w in weights.items()}, abs=1e-5
    )


def test_a_holdout_applies(experiment):
    held = changed(experiment, holdout="h", holdout_share=HoldoutShare(salt="a" * 32, traffic=25))
    preview = assert_preview_is_right(experiment, held)
    assert preview.percent_staying == pytest.approx(3 * preview.percent_leaving)
    assert held.phase == experiment.phase


def test_a_layer_needs_a_restart_first(experiment):
    with pytest.raises(Invalid, match=r"layer: .* only after a restart"):
        changed(experiment, layer="l")
    restarted = revisions.restarted(experiment, NOW)
    share = LayerShare(salt="b" * 32, ranges=[(100_000, 500_000)])
    assert_preview_is_right(restarted, changed(restarted, layer="l", layer_share=share))


def test_a_restart_reshuffles_by_the_salt(experiment):
    restarted = revisions.restarted(experiment, NOW)
    assert assert_preview_is_right(experiment, restarted).needs_confirmation
    scheme = "imported" if experiment.origin.gates else "murmur3_x64_128"
    assert restarted.definition()["hash_scheme"] == scheme


def test_a_restart_keeps_a_namespace_apart_and_still_reads_the_user_id():
    left, right = (
        translated("growthbook", growthbook_payload(namespace=["n", *span]))
        for span in ((0, 0.5), (0.5, 1))
    )
    both = zip(groups(revisions.restarted(left, NOW)), groups(right), strict=True)
    assert all(bool(first) != bool(second) for first, second in both)
    listed = translated("growthbook", growthbook_payload(condition={"id": "user-1"}))
    assert list(map(bool, groups(revisions.restarted(listed, NOW))[:3])) == [False, True, False]


def test_unleash_ramps_in_whole_percentages():
    with pytest.raises(Invalid, match="traffic: must be a whole percentage"):
        changed(translated("unleash", PAYLOADS["unleash"]), traffic=12.5)


def test_the_sample_ratio_is_tested_against_the_slots_and_not_the_weights():
    payload = growthbook_payload(hashVersion=1, weights=[0.05, 0.95], coverage=0.004)
    experiment = translated("growthbook", payload)
    assert experiment.phases[-1].shares == {"0": 0.2, "1": 0.8}  # 1 slot and 4
    many = plain(map(str, range(60_000)))
    counts = Counter(answer[0] for answer in ours(experiment, many) if answer)
    assert not srm_test([counts["0"], counts["1"]], [0.2, 0.8]).alarm
    assert srm_test([counts["0"], counts["1"]], [0.05, 0.95]).alarm

    ramped = changed(experiment, traffic=100)
    assert [(p.cause, p.shares["0"]) for p in ramped.phases] == [
        ("imported", 0.2),
        ("ramped", 0.05),
    ]
    assert not revisions.needs_confirmation(experiment, ramped)
    assert changed(ramped, traffic=0).phases == changed(ramped, name="x").phases == ramped.phases


def test_a_filter_on_the_experiments_own_seed_counts_in_the_shares():
    payload = growthbook_payload(seed="s", filters=[{"seed": "s", "ranges": [[0.25, 1]]}])
    assert translated("growthbook", payload).phases[-1].shares == {"0": 1 / 3, "1": 2 / 3}


def test_explanations_end_at_the_step_that_decided(experiment):
    engine, endings = compiled(weighted(experiment, a=1, b=3)), set()
    for user_id, _ in USERS[:200]:
        decision, steps = explain(engine, user_id, {}, 0)
        endings.add((steps[-1].name, decision.reason))
        assert steps[-1].decided
        if decision.group:
            owned = next(
                g["ranges"] for g in engine.definition["groups"] if g["key"] == decision.group
            )
            assert any(start <= steps[-1].bucket < end for start, end in owned)
    assert endings - {("group", "assigned")} == (
        {("namespace", "outside_layer"), ("traffic", "outside_traffic")}
        if experiment.origin.gates
        else {("rollout", "outside_traffic")}
    )


def test_an_explanation_names_the_imported_condition_that_failed():
    condition = {"id": {"$ne": "8"}, "account.seats": {"$gt": 5}}
    engine = compiled(translated("growthbook", growthbook_payload(condition=condition)))
    _, steps = explain(engine, "7", {"account": {"seats": "9"}}, 0)
    assert steps[-1].detail == 'Not met: account.seats growthbook.gt 5, where account.seats is "9".'
