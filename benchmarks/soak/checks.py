"""Holds the ledger against the store. Each check yields what is wrong."""

import json
from collections import Counter, defaultdict

from benchmarks.soak.oracle import expected_answer, group_of
from benchmarks.soak.traffic import COUNTED, EDITED, ITEMISED, REPORTED, SAMPLE_SIZE
from benchmarks.soak.visit_checks import (
    check_attribution,
    check_cursor,
    check_visits_exposures,
    exported,
)
from benchmarks.soak.visits import BY_DEVICE, BY_USER, ORDER
from tests.support.events import draw, formula_ids, health, received, sample, sampled_ids
from tests.support.servers import answer


def check_decisions(server, ledger):
    """Each answer against the revision that was in force at the config version it names."""
    changes = _history(server)
    edits = [change["reason"] for change in changes if change["key"] == EDITED]
    if edits != [reason for reason, _ in ledger.revisions]:
        yield "the history does not hold each acknowledged edit once, in order"
        return
    revisions, in_force, current = iter(ledger.revisions), {}, None
    for change in changes:
        if change["key"] == EDITED:
            _, current = next(revisions)
        in_force[change["config_version"]] = current
    for question, given in ledger.decisions:
        experiment = in_force.get(given["config_version"])
        if not experiment or expected_answer(experiment, question).items() - given.items():
            yield f"wrong assignment: {question} got {given}"


def check_exposures(server, ledger):
    decided = [(a["phase"], q["user_id"], a["group"]) for q, a in ledger.decisions if a["group"]]
    reported = [
        (1, e["user_id"], e["group"]) for e in ledger.exposures if e["experiment"] == REPORTED
    ]
    for key, acknowledged in ((EDITED, decided), (REPORTED, reported)):
        stored = [(row["phase"], row["user_id"], row["group"]) for row in exported(server, key)]
        # A decision whose answer was lost is an exposure too, maybe under another config.
        doubtful = ledger.users_in_doubt if key == EDITED else ()
        unexplained = [row for row in set(stored) - set(acknowledged) if row[1] not in doubtful]
        yield from _compare(f"exposure in {key}", acknowledged, stored, unexplained)
        counts = Counter((phase, group) for phase, _, group in stored)
        for phase in sorted({phase for phase, _ in counts}):
            found = health(server, key, phase=phase)
            if any(users != counts[phase, group] for group, users in found["users"].items()):
                yield f"miscounted exposures in {key}, phase {phase}: {found['users']}"
            if found["mismatches"]:
                yield f"mismatches in {key}, phase {phase}: {found['mismatch_examples'][0]}"


def check_events(server, ledger):
    itemised = [event["id"] for event in ledger.events if event.get("experiment") == ITEMISED]
    found = sample(server, ITEMISED)
    stored = [id for ids in sampled_ids(found).values() for id in ids]
    yield from _compare("event", itemised, stored, set(stored) - set(itemised))
    if received(found) != len(itemised):
        yield f"miscounted batches: {received(found)} for {len(itemised)}"
    groups = defaultdict(list)
    for event in ledger.events:
        if event.get("experiment") == COUNTED:
            groups[group_of(ledger.experiments[COUNTED], event["user_id"])].append(event)
    for kind in ("uniform", "weighted", "recent", "users"):
        found = sample(server, COUNTED, kind)
        for group, events in groups.items():
            if (count := found["groups"][group]["received"]) != len(events):
                yield f"miscounted events in {kind}, {group}: {count} for {len(events)}"
            if sampled_ids(found)[group] != formula_ids(found["seed"], kind, SAMPLE_SIZE, events):
                yield f"wrong sample in {kind}, {group}"


def check_verdicts(server, ledger):
    given = [(item, each["verdict"], each["note"]) for item, each in ledger.verdicts.items()]
    answer(server.admin.post(f"/v1/draws/{ledger.draw_id}/close"))  # Until then they are blind.
    rows = answer(server.admin.get(f"/v1/draws/{ledger.draw_id}/verdicts"))["verdicts"]
    stored = [(row["item"], row["verdict"], row["note"]) for row in rows]
    yield from _compare("verdict", given, stored, set(stored) - set(given))


def check_replay(server, ledger):
    """Of the experiment that changed while its events came in, and of those that visits fill."""
    manifest, log, export = (server.folder / n for n in ("draw.json", "log.jsonl", "export.csv"))
    log.write_text("".join(json.dumps(event) + "\n" for event in ledger.events))
    export.write_text(server.admin.get("/v1/exposures").raise_for_status().text)
    for key, sampler in (
        (EDITED, "weighted"),
        (BY_USER, f"users-{ORDER}"),
        (BY_DEVICE, f"uniform-{ORDER}"),
    ):
        manifest.write_text(json.dumps(draw(server, key, sampler)))
        replay = server.cli("replay", manifest, log, "--exposures", export, check=False)
        if replay.returncode or "the service counted" in replay.stderr:
            yield f"replay does not confirm the draw of {key}: {replay.stdout}{replay.stderr}"


CHECKS = (
    check_decisions,
    check_exposures,
    check_visits_exposures,
    check_cursor,
    check_events,
    check_attribution,
    check_verdicts,
    check_replay,
)


def _compare(what, acknowledged, stored, unexplained):
    if not acknowledged:
        yield f"no {what} was acknowledged"
    yield from (f"lost {what}: {each}" for each in set(acknowledged) - set(stored))
    yield from (f"doubled {what}: {each}" for each, times in Counter(stored).items() if times > 1)
    yield from (f"unexplained {what}: {each}" for each in unexplained)


def _history(server):
    """Oldest first."""
    changes, query = [], {"limit": 500}
    while True:
        page = answer(server.admin.get("/v1/history", params=query))
        changes += page["changes"]
        if page["next_before_id"] is None:
            return changes[::-1]
        query["before_id"] = page["next_before_id"]
