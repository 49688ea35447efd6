"""The condition editor and the later meanings of a condition."""

from tests.api.test_meanings import as_first_released, only
from tests.support.admin import fields
from tests.support.servers import answer


def stored(server, key):
    return answer(server.admin.get(f"/v1/experiments/{key}"))


def save(editor, key, typed):
    url = f"/experiments/{key}/edit"
    reply = editor.submit(url, typed, do="save")
    if reply.status_code == 200:  # a preview
        reply = editor.post(url, data=fields(reply) | {"do": "save"})
    assert reply.status_code == 303


def test_a_date_condition_is_saved_and_put_in_words(sqlite_server, staff):
    key = sqlite_server.create(status="draft", targeting=only("joined", "in", ["x"]))["key"]
    typed = {"targeting[0].op": "after", "targeting[0].value": " 2025-07-17 "}
    save(staff("editor"), key, typed)
    assert stored(sqlite_server, key)["targeting"] == only("joined", "after", "2025-07-17")
    assert "joined date is after 2025-07-17" in staff("editor").get(f"/experiments/{key}").text


def test_only_an_edited_condition_takes_a_later_meaning(sqlite_server, staff):
    targeting = only("user_id", "not_in", [42]) + only("tags", "contains", "a")
    key = as_first_released(sqlite_server, targeting=targeting)["key"]
    save(staff("editor"), key, {"hypothesis": "Unrelated"})
    assert "meanings" not in stored(sqlite_server, key)
    assert stored(sqlite_server, key)["hypothesis"] == "Unrelated"
    save(staff("editor"), key, {"targeting[1].value": "b"})
    assert stored(sqlite_server, key)["meanings"] == ["list_contains"]
    save(staff("editor"), key, {"targeting[0].value": "43"})
    assert stored(sqlite_server, key)["meanings"] == ["list_contains", "user_id"]
