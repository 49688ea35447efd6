"""Accounts and visitors, from the SDK's calls to health and samples."""

from assign.sdk import Client
from tests.support.events import LONG_AGO, health, moment, sample, send
from tests.support.servers import answer, unique

EVERY_EVENT = [{"key": "uniform", "kind": "uniform", "size": 2_000}]


def sampled_groups(server, key):
    """The group of each sampled event, by its id."""
    groups = sample(server, key)["groups"]
    return {event["id"]: name for name, group in groups.items() for event in group["events"]}


def connect(server):
    return Client(server.url, server.service.token, start_timeout=20)


def test_assigning_by_account_and_tracking_by_user_files_every_event_rightly(server):
    key, run = server.create(unit="account_id", samplers=EVERY_EVENT)["key"], unique()
    served, by_account = {}, {}
    with connect(server) as web, connect(server) as checkout:
        for n in range(1_000):
            user, account = f"{run}-user-{n}", f"{run}-{n % 100}"
            served[user] = web.assign(key, user, {"account_id": account}).group
            assert by_account.setdefault(account, served[user]) == served[user]
            checkout.track(user, "purchase", 1, id=user)  # It knows nothing of accounts.
        checkout.track(f"{run}-stranger", "purchase", 1)
    assert set(served.values()) == {"control", "treatment"}
    assert sampled_groups(server, key) == served
    found = health(server, key)
    assert (sum(found["users"].values()), found["mismatches"]) == (100, 0)


def test_a_visitor_keeps_their_group_through_signing_in(server):
    key, run = server.create(unit="device_id", samplers=EVERY_EVENT)["key"], unique()
    served = {}
    with connect(server) as client:
        for n in range(1_000):
            device, user = {"device_id": f"{run}-device-{n}"}, f"{run}-user-{n}"
            group = client.assign(key, f"{run}-visitor-{n}", device).group
            client.track(user, "sign_up", attributes=device, id=f"{user}-joined")
            client.track(user, "purchase", 1, id=f"{user}-bought")
            assert client.assign(key, user, device, expose=False).group == group
            served |= {f"{user}-joined": group, f"{user}-bought": group}
    assert sampled_groups(server, key) == served


def test_the_salt_is_checked_by_unit(sqlite_server):
    server = sqlite_server
    key, account = server.create(unit="account_id")["key"], {"account_id": unique()}
    with connect(server) as client:
        right = client.assign(key, "ann", account).group
        client.track("ann", "purchase", experiment=key, id="named")  # The account is filled in.
    assert sampled_groups(server, key) == {"named": right}
    wrong = {"control": "treatment", "treatment": "control"}[right]
    shared = {"experiment": key, "time": moment(), "attributes": account}
    reports = [shared | {"user_id": f"user-{n}", "group": right} for n in range(30)]
    reports.append(shared | {"user_id": "bob", "group": wrong})
    answer(server.service.post("/v1/exposures", json={"exposures": reports}))
    found = health(server, key)
    assert (found["users"][right], found["mismatches"]) == (1, 1)


def test_what_another_system_assigned_long_ago_counts(sqlite_server):
    server, run, then = sqlite_server, unique(), LONG_AGO.isoformat()
    key = server.create(assigned_elsewhere=True)["key"]
    theirs = {f"{run}-{n}": ("control", "treatment")[n % 2] for n in range(40)}
    reports = [
        {"experiment": key, "user_id": user, "group": group, "time": then}
        for user, group in theirs.items()
    ]
    answer(server.service.post("/v1/exposures", json={"exposures": reports}))
    send(server.service, [{"id": user, "user_id": user, "time": then} for user in theirs])
    found = health(server, key)
    assert (found["users"], found["mismatches"]) == ({"control": 20, "treatment": 20}, 0)
    assert sampled_groups(server, key) == theirs
