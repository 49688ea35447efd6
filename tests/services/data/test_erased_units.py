"""Erasing an account or a device, and erasing a user without harm to either."""

import time

import pytest

from assign.errors import Invalid
from assign.services.data import backups
from assign.services.data.erasures import NewErasure, erase_user
from assign.services.data.retention import Pruner
from assign.services.samples.draws import get_manifest
from tests.support.events import moment
from tests.support.replays import replay
from tests.support.stores import contents


def erase(store, id, **unit):
    return erase_user(store.worker, "test", NewErasure(user_id=id, **unit))


def see(store, pairs):
    """Each user is exposed with their account, and then buys. Gives the events."""
    for user, account in pairs:
        store.answer(user, time.time() - 1, account_id=account)
    store.worker.exposures.flush()
    events = [{"id": f"by {user}", "user_id": user, "time": moment()} for user, _ in pairs]
    store.send(events)
    return events


def drawn(manifest):
    return {id for group in manifest.groups.values() for id in group.event_ids}


def test_an_account_goes_with_its_users_and_every_draw_still_replays(store):
    excluded = {"attribute": "account_id", "op": "not_in", "value": ["acme-corp"]}
    store.create("other", unit="account_id", targeting=[excluded])
    store.create(unit="account_id")
    events = see(store, [("annabel", "acme-corp"), ("robert", "acme-corp"), ("cy", "globex")])
    store.change(overrides={"acme-corp": "treatment"})
    frozen = store.draw()
    assert len(drawn(frozen)) == 3

    unasked = erase(store, "acme-corp")
    assert (unasked.kept_units, unasked.unit_users, unasked.exposures) == (["account_id"], 0, 0)
    with pytest.raises(Invalid, match="no experiment has the unit 'acount_id'"):
        erase(store, "acme-corp", unit="acount_id")
    erased = erase(store, "acme-corp", unit="account_id")
    assert (erased.unit_users, erased.sampled_events, erased.kept_units) == (2, 2, [])

    store.answer("newcomer", time.time(), account_id="acme-corp")
    assert store.exposed() == {"globex"}
    stored = str(contents(store.database))
    assert not [id for id in ("acme-corp", "annabel", "robert") if id in stored]
    assert store.answer("dee", 0, "other", account_id="acme-corp").reason == "not_targeted"
    for manifest in (get_manifest(store.database, frozen.id), store.draw()):
        assert drawn(manifest) == {"by cy"}
        replay(store, manifest, events)


@pytest.mark.parametrize("is_restored", [False, True])
def test_user_42_and_account_42_are_not_each_other(new_store, tmp_path, is_restored):
    store = new_store()
    store.create(unit="account_id")
    events = see(store, [("1", "42"), ("42", "7"), ("7", "8"), ("2", "7")])
    backups.back_up(store.settings, tmp_path / "backup.db")
    assert erase(store, "42").kept_units == ["account_id"]
    assert erase(store, "7", unit="account_id").unit_users == 1
    if is_restored:
        backups.restore(store.settings, tmp_path / "backup.db", "test", replace=True)
    events += see(store, [("3", "42"), ("4", "8")])
    assert store.exposed() == {"42", "8"}
    manifest = store.draw()
    assert drawn(manifest) == {"by 1", "by 3", "by 4", "by 7"}
    replay(store, manifest, events)


def test_retention_keeps_user_42_and_account_42_apart(new_store):
    store = new_store()
    store.create(unit="account_id")
    for account in ("42", "7"):
        store.answer("someone", 1e9, account_id=account)
    store.worker.exposures.flush()
    Pruner(store.database, store.settings.model_copy(update={"keep_exposures_days": 1})).prune("t")
    assert (erase(store, "42").exposures, erase(store, "7", unit="account_id").exposures) == (0, 1)
    assert len(contents(store.database)["pruned_users"]) == 1
    see(store, [("1", "42")])
    assert (sum(store.health().users.values()), store.exposed()) == (2, set())
    assert drawn(store.draw()) == {"by 1"}


def test_a_restore_erases_an_account_that_only_the_config_names(new_store, tmp_path):
    store = new_store()
    store.create(unit="account_id", overrides={"acme-corp": "treatment"})
    backups.back_up(store.settings, tmp_path / "backup.db")
    erase(store, "acme-corp", unit="account_id")
    backups.restore(store.settings, tmp_path / "backup.db", "test", replace=True)
    assert "acme-corp" not in str(contents(store.database))


def test_one_persons_unit_needs_no_naming(new_store):
    store = new_store()
    store.create(unit="account_id")
    see(store, [("guest", "guest"), ("ann", "phone"), ("bob", "bob"), ("cy", "bob")])
    assert (erase(store, "guest").unit_users, erase(store, "phone").unit_users) == (0, 1)
    assert erase(store, "bob").kept_units == ["account_id"]  # It has a colleague.
    assert store.worker.exposures.files() == []
    assert store.exposed() == {"bob"}
    assert drawn(store.draw()) == {"by cy"}
