"""Draws to review, whose events say in their payload which group and number they have."""

import json

from tests.support.servers import answer, unique

# Names that no page or answer holds for another reason.
GROUPS = ("quince", "medlar")
SAMPLERS = [
    {"key": kind, "kind": kind, "size": 50} for kind in ("uniform", "weighted", "recent", "users")
]


def experiment_with_events(server, per_group=4, users=None, **fields):
    """Event `n` of the group at index `g` has the payload `{"g": g, "n": n}`."""
    groups = [{"key": key, "weight": 1} for key in GROUPS]
    key = server.create(key=unique("reviewed"), groups=groups, samplers=SAMPLERS)["key"]
    events = [
        {
            "id": f"evt-{g}-{n}",
            "user_id": f"usr-{g}-{n % (users or per_group)}",
            "time": f"2025-03-0{1 + n % 2}T10:{n // 60:02}:{n % 60:02}Z",
            "name": "purchase",
            "value": 10.5 + n,
            "experiment": key,
            "group": group,
            "config_version": 77_000 + g,
            "payload": {"g": g, "n": n},
        }
        | fields
        for g, group in enumerate(GROUPS)
        for n in range(per_group)
    ]
    assert not answer(server.admin.post("/v1/events", json={"events": events}))["rejected"]
    return key


def quiz(server):
    """Groups `a` and `b`, whose users answer `A` or `B`. Only `b` has `debug`."""
    key = server.create(groups=[{"key": key, "weight": 1} for key in "ab"])["key"]
    events = [
        {"id": f"{group}{n}", "user_id": f"user-{group}{n}", "time": "2025-03-01T10:00:00Z"}
        | {"experiment": key, "group": group, "attributes": {"model": f"m{ord(group)}"}}
        | {
            "payload": {"chosen": "AB"[n % 2], "url": f"/q?variant={group}", "text": "Pick a card"}
            | {"calls": [{"arguments": json.dumps({"arm": group, "n": 1})}]}
            | ({"debug": {"trace": n}} if group == "b" else {})
        }
        for group in "ab"
        for n in range(4)
    ]
    assert not answer(server.admin.post("/v1/events", json={"events": events}))["rejected"]
    return key


class Draw:
    """Made through the plain API. Methods take the HTTP client of whoever acts."""

    def __init__(self, server, key, sampler="uniform", size=None, **settings):
        body = {"sampler": sampler, "size": size}
        self.manifest = answer(server.admin.post(f"/v1/experiments/{key}/draws", json=body), 201)
        self.id = self.manifest["id"]
        self.path = f"/v1/draws/{self.id}"
        self._admin = server.admin
        if settings:
            answer(self.change(**settings))

    @classmethod
    def of(cls, server, draw_id):
        """One that is already frozen."""
        draw = cls.__new__(cls)
        draw.id, draw.path, draw._admin = draw_id, f"/v1/draws/{draw_id}", server.admin
        return draw

    def get(self, suffix, client=None):
        return answer((client or self._admin).get(f"{self.path}/{suffix}"))

    def change(self, **settings):
        body = {"revision": self.get("review")["revision"]} | settings
        return self._admin.patch(f"{self.path}/review", json=body)

    def claim(self, client, **query):
        return answer(client.post(f"{self.path}/claim", params=query))["item"]

    def judge(self, client, item, verdict="OK", note=""):
        body = {"verdict": verdict, "note": note}
        return client.put(f"{self.path}/items/{item['id']}/verdict", json=body)

    def work(self, client, decide=lambda payload: "OK", limit=None, note=""):
        """Reviews until nothing is left, or `limit` items. Returns the items."""
        items = []
        while len(items) != limit and (item := self.claim(client)):
            answer(self.judge(client, item, decide(item["events"][0]["payload"]), note))
            items.append(item)
        return items

    def close(self):
        return answer(self._admin.post(f"{self.path}/close"))


def event_id(item):
    return "evt-{g}-{n}".format(**item["events"][0]["payload"])
