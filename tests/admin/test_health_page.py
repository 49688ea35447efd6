from tests.support.admin import person
from tests.support.events import moment
from tests.support.servers import unique


def test_no_page_says_healthy_beyond_what_was_checked(sqlite_server):
    server, key = sqlite_server, sqlite_server.create()["key"]
    editor, ios = person(server, "editor"), server.client("service", name := unique("ios"))

    def expose(first, last):
        users = [{"user_id": n} for n in range(first, last)]
        burst = {"experiment": key, "users": users, "expose": True}
        assert server.service.post("/v1/assign/batch", json=burst).is_success

    def pages():
        paths = (f"/experiments/{key}/health", f"/experiments/{key}", f"/?q={key}")
        return [editor.get(path).text.lower() for path in paths]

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
