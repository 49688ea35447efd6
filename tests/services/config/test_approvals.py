"""What waits for approval, and what approving it does."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from assign.errors import Conflict, Forbidden
from assign.services.access import invitations
from assign.services.access.tokens import NewToken, create_token
from assign.services.config import experiments, holdouts, layers, metrics, proposals
from assign.services.config.history import HistoryQuery, read_history
from assign.services.config.proposals import Closing
from assign.services.config.settings.experiment_settings import Restart
from assign.services.config.store_settings import StoreSettingsChange, change_settings, get_settings
from assign.services.config.transaction import Proposed
from assign.services.config.transfer.config_files import apply_config, export_config
from assign.services.config.transfer.promotion import export_experiment
from assign.services.data import backups
from assign.services.data.erasures import NewErasure, erase_user
from tests.support.servers import HALVES
from tests.support.stores import Store, contents


class Team(Store):
    """`create` and `change` are the author's, whose name is `test`."""

    def require_approval(self, wanted=True):
        change_settings(self.database, "admin", StoreSettingsChange(require_approval=wanted))

    def proposed(self, act, *arguments, **settings):
        before = export_config(self.database)
        with pytest.raises(Proposed) as raised:
            act(*arguments, **settings)
        assert export_config(self.database) == before
        return raised.value.proposal_id

    def approve(self, id, actor="bob"):
        return proposals.approve(self.database, actor, id, Closing())

    def proposal(self, id):
        return proposals.get_proposal(self.database, id)

    def get(self, key="checkout"):
        return experiments.get_experiment(self.database, key)


def _team(folder, database_url=None):
    with closing(Team(folder, database_url)) as team:
        team.create(traffic=5)
        team.require_approval()
        yield team


@pytest.fixture
def team(tmp_path, database_url):
    yield from _team(tmp_path, database_url)


@pytest.fixture
def lite(tmp_path):
    yield from _team(tmp_path)


def test_every_change_to_what_users_get_waits(lite):
    layers.create_layer(lite.database, "test", layers.NewLayer(key="page"))
    holdouts.create_holdout(lite.database, "test", holdouts.NewHoldout(key="all", traffic=5))
    lite.create("draft", status="draft")
    for change in [
        {"traffic": 100},
        {"traffic": 100, "name": "Words beside it"},
        {"groups": [HALVES[0], HALVES[1] | {"payload": 1}]},
        {"groups": [HALVES[0], HALVES[1] | {"weight": 1}], "confirm_moves": True},
        {"overrides": {"7": "treatment"}},
        {"targeting": [{"attribute": "plan", "op": "exists"}]},
        {"end_at": "2100-01-01T00:00:00Z"},
        {"layer": "page"},
        {"holdout": "all"},
        {"status": "stopped", "winner": "treatment"},
        {"status": "archived"},
    ]:
        lite.proposed(lite.change, **change)
    lite.proposed(lite.change, "draft", status="running")
    lite.proposed(lite.change, "draft", status="stopped", winner="control")
    lite.proposed(lite.create, "live")
    lite.proposed(lite.create, "won", status="stopped", winner="control")
    restart = Restart(revision=1)
    lite.proposed(experiments.restart_experiment, lite.database, "test", "checkout", restart)
    resize = holdouts.HoldoutChange(revision=1, traffic=50)
    lite.proposed(holdouts.change_holdout, lite.database, "test", "all", resize)
    lite.change(status="paused")
    lite.proposed(lite.change, traffic=100)
    lite.proposed(lite.change, status="running")


def test_words_drafts_metrics_and_pauses_never_wait(lite):
    new = metrics.NewMetric(key="bought", kind="conversion", event="purchase")
    metrics.create_metric(lite.database, "test", new)
    named = [group | {"name": "A name"} for group in HALVES]
    lite.change(name="Checkout", hypothesis="More", groups=named, metrics=[{"key": "bought"}])
    lite.create("draft", status="draft")
    lite.change("draft", traffic=30, overrides={"7": "control"})
    lite.create("theirs", assigned_elsewhere=True)
    for status in ("paused", "stopped", "archived"):
        assert lite.change(status=status).status == status
    assert proposals.waiting_proposals(lite.database) == []


def test_what_would_blunt_a_plans_guardrail_waits(lite):
    def edit(key, **settings):
        revision = metrics.get_metric(lite.database, key).revision
        change = metrics.MetricChange(revision=revision, **settings)
        return metrics.change_metric(lite.database, "test", key, change)

    for key in ("errors", "calls", "bought"):
        lite.create_metric(key, "count")
    lite.create_metric("rate", "ratio", numerator="errors", denominator="calls", better="lower")
    named = [{"key": "rate", "role": "guardrail"}, {"key": "bought"}]
    lite.create("planned", status="draft", ramp_plan="5% for a day, then 50%", metrics=named)
    lite.change(metrics=named)
    edit("errors", event="error")  # It guards only a draft, and one that harm would not stop.
    lite.approve(lite.proposed(lite.change, "planned", status="running"))

    edit("bought", event="purchase")
    edit("rate", name="Error rate")
    lite.proposed(edit, "rate", better="higher")
    lite.proposed(lite.change, "planned", control="treatment")
    lite.proposed(lite.change, "planned", planned_units=10**9)
    file = export_experiment(lite.database, "checkout")
    file.metrics[1]["window_seconds"] = 10**8
    lite.proposed(apply_config, lite.database, "test", file)
    lite.approve(lite.proposed(edit, "errors", event="never"))
    assert metrics.get_metric(lite.database, "errors").event == "never"


def test_a_pause_is_made_at_once_and_what_came_with_it_waits(team):
    with pytest.raises(Proposed) as raised:
        team.change(status="paused", traffic=100)
    assert (team.get().status, team.get().traffic) == ("paused", 5)
    assert raised.value.paused == ["checkout"]
    [change] = team.approve(raised.value.proposal_id).changes
    assert [difference.field for difference in change.differences] == ["traffic"]
    assert (team.get().status, team.get().traffic) == ("paused", 100)


def test_approvers_who_race_apply_it_once_and_history_names_both(team):
    id = team.proposed(team.change, traffic=100, reason="No errors")
    assert team.proposed(team.change, traffic=100) == id
    [change] = team.proposal(id).changes
    assert [(d.field, d.before, d.after) for d in change.differences] == [("traffic", 5, 100)]
    assert change.preview.percent_entering == 95

    def approve(actor):
        try:
            return team.approve(id, actor).state
        except Conflict as error:
            return error.code

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(approve, ["bob", "bob", "carol", "carol"]))
    assert sorted(outcomes) == ["approved", *["closed_proposal"] * 3]
    assert (team.get().traffic, team.get().revision) == (100, 2)
    last = read_history(team.database, HistoryQuery(key="checkout")).changes[0]
    assert (last.actor, last.reason, last.proposal_id) == ("test", "No errors", id)
    assert last.approved_by == team.proposal(id).closed_by


def test_a_restart_gets_the_salt_that_was_shown_and_begins_when_approved(lite):
    restart = Restart(revision=1)
    id = lite.proposed(experiments.restart_experiment, lite.database, "test", "checkout", restart)
    [phases] = lite.proposal(id).changes[0].differences
    proposal, restarted = lite.approve(id), lite.get()
    assert restarted.salt == phases.after[-1]["salt"]
    assert restarted.phases[-1].started_at == restarted.updated_at > proposal.created_at


def test_a_promoted_ramp_plan_begins_when_approved_and_its_pause_never_waits(lite, tmp_path):
    plan = [{"traffic": 1, "hold_seconds": 3_600}, {"traffic": 50}]
    with closing(Store(tmp_path / "staging")) as staging:
        staging.create("ramped", ramp_plan=plan)
        file = export_experiment(staging.database, "ramped")
    proposal = lite.approve(lite.proposed(apply_config, lite.database, "test", file))
    ramped = lite.get("ramped")
    assert (ramped.traffic, ramped.ramp_progress.state) == (1, "active")
    assert ramped.ramp_progress.since > proposal.created_at
    lite.proposed(lite.change, "ramped", ramp_plan=[plan[0], {"traffic": 100}])
    assert lite.change("ramped", status="paused").status == "paused"
    assert lite.change("ramped", status="stopped").status == "stopped"


def test_no_credential_of_the_author_approves(lite):
    database = lite.database
    for email in ("ann@example.com", "bob@example.com"):
        invitations.invite(database, "cli", invitations.Invitation(email=email, role="admin"))
    for maker, name in [
        ("ann@example.com", "anns"),
        ("ann@example.com", "anns-other"),
        ("token:anns", "grandchild"),
        ("cli", "root"),
        ("token:root", "first"),
        ("token:root", "second"),
    ]:
        create_token(database, maker, NewToken(name=name, role="admin"))
    anns = ["ann@example.com", "token:anns", "token:anns-other", "token:grandchild"]
    cases = [(author, anns, "bob@example.com") for author in anns]
    cases += [("token:first", ["token:first"], "token:second")]
    cases += [("token:root", ["token:root"], "token:first")]
    for author, refused, other in cases:
        restart = Restart(revision=lite.get().revision)
        id = lite.proposed(experiments.restart_experiment, database, author, "checkout", restart)
        for actor in refused:
            with pytest.raises(Forbidden, match="another editor"):
                lite.approve(id, actor)
        assert lite.approve(id, other).state == "approved"


def test_a_closed_or_stale_proposal_is_never_applied(team):
    rejected, withdrawn, stale = (team.proposed(team.change, traffic=n) for n in (10, 20, 30))
    proposals.reject(team.database, "bob", rejected, Closing(note="Too soon"))
    with pytest.raises(Forbidden):
        proposals.withdraw(team.database, "bob", withdrawn, Closing())
    proposals.withdraw(team.database, "test", withdrawn, Closing())
    team.change(status="paused")
    for id, state in [(rejected, "rejected"), (withdrawn, "withdrawn"), (stale, "stale")]:
        assert team.proposal(id).state == state
        with pytest.raises(Conflict, match=state):
            team.approve(id)
    assert (team.get().status, team.get().traffic) == ("paused", 5)


def test_it_is_stale_once_its_layer_or_holdout_has_moved_on(team):
    database = team.database
    layers.create_layer(database, "test", layers.NewLayer(key="page"))
    holdouts.create_holdout(database, "test", holdouts.NewHoldout(key="all", traffic=5))

    def resize(traffic):
        change = holdouts.HoldoutChange(revision=1, traffic=traffic)
        return team.proposed(holdouts.change_holdout, database, "test", "all", change)

    first, second = (team.proposed(team.create, key, layer="page", traffic=60) for key in "ab")
    held, before_joining = team.proposed(team.create, "held", holdout="all"), resize(10)
    team.create("joined", status="draft", holdout="all")
    team.approve(first)
    with pytest.raises(Conflict, match="has joined"):
        team.approve(before_joining)
    team.approve(resize(20))
    assert team.get("joined").holdout_share.traffic == 20
    for id in (second, held):
        with pytest.raises(Conflict, match="stale"):
            team.approve(id)
        assert team.proposal(id).state == "stale"
    assert [e.key for e in experiments.list_experiments(database)] == ["a", "checkout", "joined"]


def test_an_erasure_never_waits_and_reaches_proposals(team):
    user = "user-to-forget"
    team.approve(team.proposed(team.change, overrides={user: "treatment"}))
    new = team.proposed(team.create, "new", overrides={user: "control"}, reason=f"For {user}")
    other = team.proposed(team.create, "other")
    erase_user(team.worker, "admin", NewErasure(user_id=user))
    assert user not in str(contents(team.database))
    assert (team.proposal(new).state, team.proposal(other).state) == ("stale", "waiting")


def test_a_restore_still_requires_approval_and_erases_from_proposals(lite, tmp_path):
    lite.proposed(lite.change, overrides={"only-proposed-1": "treatment"})
    lite.require_approval(False)
    backups.back_up(lite.settings, tmp_path / "backup")
    lite.require_approval()
    erase_user(lite.worker, "admin", NewErasure(user_id="only-proposed-1"))
    backups.restore(lite.settings, tmp_path / "backup", "admin", replace=True)
    assert get_settings(lite.database).require_approval
    assert "only-proposed-1" not in str(contents(lite.database))
