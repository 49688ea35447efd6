import re
from functools import partial

from tests.support.admin import WAIT_SECONDS, person
from tests.support.events import GROUPS, moment
from tests.support.servers import Server, unique
from tests.support.waiting import eventually


def test_no_page_says_healthy_beyond_what_was_checked(sqlite_server):
    server, key = sqlite_server, sqlite_server.create()["key"]
    editor, ios = person(server, "editor"), server.client("service", name := unique("ios"))
    # The groups take turns, so that no salt can raise the alarm by chance.
    groups = server.groups(key, range(17_000))
    sides = ([n for n, group in enumerate(groups) if group == side] for side in GROUPS)
    user_ids = [n for pair in zip(*sides, strict=False) for n in pair]

    def expose(first, last):
        users = [{"user_id": n} for n in user_ids[first:last]]
        burst = {"experiment": key, "users": users, "expose": True}
        assert server.service.post("/v1/assign/batch", json=burst).is_success

    def caught_up(path):
        page = editor.get(path).text.lower()
        return not re.search("counts (are )?behind", page) and page

    def pages():
        paths = (f"/experiments/{key}/health", f"/experiments/{key}", f"/?q={key}")
        return [eventually(partial(caught_up, path), WAIT_SECONDS) for path in paths]

    expose(0, 1_077)
    assert all("too early to tell" in page and "healthy" not in page for page in pages())
    assert all("could still have lost up to 2" in page for page in pages()[:2])
    expose(1_077, 11_000)
    expose(11_000, 16_000)
    assert all("healthy" in page for page in pages())

    wrong = {"experiment": key, "user_id": "<b>", "group": "Treatment", "time": moment()}
    assert ios.post("/v1/exposures", json={"exposures": [wrong]}).is_success
    assert all("refused reports" in page and "healthy" not in page for page in pages())
    assert all(text in pages()[0] for text in (name, "&lt;b&gt;", "has never had a group"))


def test_drops_count_against_the_phase_in_which_they_were_reported(sqlite_server, staff):
    server, key = sqlite_server, sqlite_server.create()["key"]
    for revision in (1, 2):
        report = dict.fromkeys(("id", "name", "host", "version"), unique())
        report |= {"sequence": 1, "closed": True, "dropped_exposures": {key: 3}}
        assert server.service.post("/v1/clients", json=report).is_success
        assert "Lost exposures" in staff("editor").get(f"/?q={key}").text
        restart = server.admin.post(f"/v1/experiments/{key}/restart", json={"revision": revision})
        assert restart.is_success
        assert "Lost exposures" not in staff("editor").get(f"/?q={key}").text


def test_the_lookup_says_when_exposures_wait_to_be_stored(tmp_path):
    with Server(tmp_path) as server:
        server.create()
        editor = person(server, "editor")
        assert "Never exposed" in editor.get("/lookup?user_id=u").text
        store_id = server.service.get("/v1/config").json()["store_id"]
        (server.data_dir / "spool" / store_id / "stuck.v1.jsonl").mkdir(parents=True)
        page = editor.get("/lookup?user_id=u").text
        assert "may be missing" in page
        assert "Never exposed" not in page


def test_revoking_a_token_says_what_running_programs_will_do(sqlite_server, staff):
    assert sqlite_server.service.token
    assert "sees no later change, not even a pause" in staff("admin").get("/tokens").text
