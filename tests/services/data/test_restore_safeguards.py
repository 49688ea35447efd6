"""A restore gives back no access that was taken away, and no user who was erased."""

import pytest

from assign.errors import Invalid, NotFound
from assign.services.access import accounts, sessions
from assign.services.access.accounts import RoleChange
from assign.services.access.tokens import NewToken, create_token, list_tokens, revoke_token
from assign.services.data import backups
from assign.services.data.erasures import list_erasures
from assign.services.data.retention import Pruner
from tests.services.access.test_accounts import STRANGER, cheap_hashes, invite, join, sign_in  # noqa: F401
from tests.services.data.test_erasure import SECRET, USER, erase, holders, leave_traces
from tests.support.admin import PASSWORD
from tests.support.events import LONG_AGO, live, moment
from tests.support.servers import Server, answer
from tests.support.stores import contents
from tests.support.waiting import eventually

RESTORE = "assign store restore monday.db --replace"


def test_a_revoked_token_and_an_erased_user_stay_gone(tmp_path, new_store, shell):
    store = new_store()
    leave_traces(store)
    with Server(tmp_path) as server:
        shell("assign store backup monday.db")
        server.create(key="later")
        secret = {"Authorization": f"Bearer {store.sender.token}"}
        answer(server.admin.get("/v1/config", headers=secret))
        revoke_token(store.database, "test", "sender")
        answer(server.admin.post("/v1/erasures", json={"user_id": USER, "reason": "No. 7"}), 201)
        records = list_erasures(store.database)
        printed = shell(RESTORE).stderr
        eventually(lambda: "later" not in server.admin.get("/v1/config").text)
        assert server.admin.get("/v1/config", headers=secret).status_code == 401
    assert "revoked tokens (1), erasures (1)" in printed
    assert holders(store, USER) == holders(store, SECRET) == set()
    assert list_erasures(store.database) == records


def test_an_erased_id_is_found_wherever_it_alone_is(new_store, tmp_path):
    store = new_store()
    listed = [{"attribute": "user_id", "op": "in", "value": ["only-listed"]}]
    store.create(overrides={"only-overridden": "control"}, reason="Asked by (only-named@a.org).")
    store.create("listed", targeting=listed)
    store.expose(["only-pruned"], LONG_AGO.isoformat())
    Pruner(store.database, store.settings.model_copy(update={"keep_exposures_days": 1})).prune("t")
    store.send(live(1, experiment="absent", user_id="only-refused"))
    backups.back_up(store.settings, tmp_path / "backup.db")
    for where in ("listed", "overridden", "named@a.org", "pruned", "refused", "later"):
        erase(store, f"only-{where}")
    backups.restore(store.settings, tmp_path / "backup.db", "test", replace=True)
    store.expose(["only-later"], moment())
    assert holders(store, "only-") == set()
    assert contents(store.database)["pruned_users"] == []


def test_people_get_back_nothing_that_they_had_lost(new_store, shell):
    database = new_store().database
    names = "stays", "disabled", "demoted", "changed", "left"
    people = {name: join(database, invite(database, f"{name}@example.com")) for name in names}
    promoted = join(database, invite(database, "promoted@example.com", "reviewer")).account
    used, unused = invite(database, "used@example.com"), invite(database, "unused@example.com")
    shell("assign store backup monday.db")
    accounts.disable_account(database, "test", people["disabled"].account.id)
    accounts.change_role(database, "test", people["demoted"].account.id, RoleChange(role="editor"))
    accounts.change_role(database, "test", promoted.id, RoleChange(role="admin"))
    change = sessions.PasswordChange(current_password=PASSWORD, password="another long password")
    sessions.change_password(database, people["changed"].account, change, STRANGER)
    sessions.sign_out(database, people["left"].secret)
    join(database, used)

    shell(RESTORE)

    signed_in = {name for name in names if sessions.session_account(database, people[name].secret)}
    assert signed_in == {"stays", "demoted"}
    for name in ("disabled", "changed"):
        with pytest.raises(Invalid):
            sign_in(database, f"{name}@example.com")
    assert sign_in(database, "changed@example.com", change.password)
    assert sign_in(database, "used@example.com").account.joined_at
    assert sign_in(database, "demoted@example.com").account.role == "editor"
    assert sign_in(database, "promoted@example.com").account.role == "reviewer"
    with pytest.raises(NotFound):
        join(database, used)
    assert join(database, unused)


def test_a_restore_says_what_it_could_not_keep(new_store, shell):
    database = new_store().database
    first = join(database, invite(database, "first@example.com")).account
    shell("assign store backup monday.db")
    join(database, invite(database, "second@example.com"))
    accounts.disable_account(database, "test", first.id)
    assert "No admin is left" in shell(RESTORE).stderr
    assert "repeat every revocation" in shell(RESTORE, ASSIGN_DATA_DIR="elsewhere").stderr


def test_a_revocation_during_the_restore_is_kept(new_store, tmp_path, monkeypatch):
    store, carry_over = new_store(), backups.carry_over
    late = [create_token(store.database, "test", NewToken(name="late", role="admin"))]
    backups.back_up(store.settings, tmp_path / "backup.db")

    def revoke_meanwhile(*arguments):
        while late:
            revoke_token(store.database, "test", late.pop().id)
        return carry_over(*arguments)

    monkeypatch.setattr(backups, "carry_over", revoke_meanwhile)
    backups.restore(store.settings, tmp_path / "backup.db", "test", replace=True)
    assert [bool(token.revoked_at) for token in list_tokens(store.database)] == [True]
