import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from assign.audit.events.manifest import Manifest
from assign.files.executors import Workers
from assign.files.options import ReadOptions
from assign.files.replay import replay_files
from tests.support.events import backfill, draw, live, moment, samplers, send
from tests.support.servers import HALVES, unique
from tests.support.tables import put, refusal, run, write_rows

KINDS = ["uniform", "weighted", "recent", "users"]


@pytest.fixture(scope="module")
def drawn(sqlite_server):
    """A log, and the manifest of each kind."""
    key = sqlite_server.create(samplers=samplers(15))["key"]
    events = backfill(key, 500)
    for n, event in enumerate(events):
        event["attributes"] = {"plan": "pro", "seats": n} if n % 3 else None
        event["payload"] = [{"price": 2.0}, {"note": "é,\n"}, None][n % 3]
    send(sqlite_server.service, events)
    return events, {kind: draw(sqlite_server, key, kind) for kind in KINDS}


@pytest.fixture
def replay(tmp_path):
    def command(manifest, log, *options, fails=False):
        files = log if isinstance(log[0], Path) else [write_rows(tmp_path / "log.jsonl", log)]
        saved = put(tmp_path / "manifest.json", json.dumps(manifest, indent=2, sort_keys=True))
        result = run("replay", saved, *files, *options, fails=fails)
        assert ("confirmed" in result.stdout) != fails
        return result

    return command


def first_drawn(manifest):
    return manifest["groups"]["control"]["event_ids"][0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_draw_is_confirmed_until_a_sampled_event_is_cut_or_changed(drawn, replay, kind):
    events, manifest = drawn[0], drawn[1][kind]
    replay(manifest, events[::-1] + events[:50])
    target = first_drawn(manifest)
    cut = replay(manifest, [event for event in events if event["id"] != target], fails=True)
    assert f"{target!r} is in the draw but not in the log" in cut.stdout
    changed = [event | {"name": "edited"} if event["id"] == target else event for event in events]
    assert replay(manifest, changed, fails=True).stdout == (
        f"group 'control': event {target!r} has other content in the log than in the draw\n"
    )


@pytest.mark.parametrize("format", ["csv", "tsv", "parquet", "bodies", "gzip", "spreadsheet"])
def test_logs_are_read_as_users_keep_them(drawn, replay, tmp_path, format):
    events, manifests = drawn
    nested = ("attributes", "payload")
    flat = [e | {name: e[name] and json.dumps(e[name]) for name in nested} for e in events]
    if format == "bodies":
        bodies = [{"events": events[start : start + 99]} for start in range(0, 500, 99)]
        files = [write_rows(tmp_path / "requests.jsonl", bodies)]
    elif format == "gzip":
        text = write_rows(tmp_path / "all.jsonl", events).read_bytes().splitlines(keepends=True)
        files = [
            put(tmp_path / f"log.{n}.gz", gzip.compress(b"".join(text[n::3]))) for n in range(3)
        ]
    elif format == "spreadsheet":
        rows = [
            {name.title().replace("_", " "): cell for name, cell in row.items()}
            | {"Time": row["time"][:19].replace("T", " "), "Host": "web-1"}
            for row in flat
        ]
        files = [write_rows(tmp_path / "log.csv", rows)]
    else:
        files = [write_rows(tmp_path / f"log.{format}", events if format == "parquet" else flat)]
    for manifest in manifests.values():
        replay(manifest, files)


def test_partitions_in_other_processes_give_the_same_draw(drawn, tmp_path):
    events, manifests = drawn
    manifest = Manifest.model_validate(manifests["users"])
    log, options = write_rows(tmp_path / "log.jsonl", events), ReadOptions(partition_bytes=4_096)
    result = replay_files(manifest, [log], options=options, workers=Workers(2))
    assert (result.records, result.redraw.differences(manifest)) == (500, [])


def test_an_edited_manifest_fails_its_checksum(drawn, replay):
    events, manifest = drawn[0], json.loads(json.dumps(drawn[1]["uniform"]))
    manifest["groups"]["control"]["received"] += 1
    assert "edited after the freeze" in replay(manifest, events, fails=True).stdout


@pytest.mark.parametrize(
    ("forge", "finding"),
    [
        (lambda group: group["event_ids"].__setitem__(0, "planted"), "'planted' is in the draw"),
        (lambda group: group.update(event_ids=[], event_digests=[]), "but not in the draw"),
        (lambda group: group.update(threshold=group["threshold"] + 1e-6), "probabilities"),
        (lambda group: (group["event_ids"].reverse(), group["event_digests"].reverse()), "order"),
    ],
)
def test_a_forgery_with_a_fresh_checksum_is_caught_by_the_log(drawn, replay, forge, finding):
    events, manifest = drawn[0], json.loads(json.dumps(drawn[1]["recent"]))
    forge(manifest["groups"]["control"])
    resealed = Manifest.model_validate(manifest).sealed().model_dump(mode="json")
    output = replay(resealed, events, fails=True).stdout
    assert "checksum" not in output
    assert finding in output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,time", "JSON"),
        ("[]", "not a manifest"),
        ('{"format": 99}', "newer"),
        ('{"format": 1}', "damaged"),
    ],
)
def test_a_file_that_is_no_manifest_is_named_as_such(tmp_path, text, cause):
    path = put(tmp_path / "manifest.json", text)
    assert cause in refusal("replay", path, path)


def test_a_draw_replays_across_every_kind_of_change(sqlite_server, replay, tmp_path):
    server, log = sqlite_server, []
    targeting = [{"attribute": "team", "op": "in", "value": [team := unique()]}]
    key = server.create(status="draft", targeting=targeting, samplers=samplers(500)[:1])["key"]
    skewed = [HALVES[0] | {"weight": 5}, HALVES[1], {"key": "third", "weight": 20}]
    for step, change in enumerate(
        [
            {"status": "running", "traffic": 60},
            {"overrides": {"user-1": "control", "user-2": "treatment"}},
            {"samplers": samplers(500)[:2]},
            {"status": "paused"},
            {"status": "running", "groups": skewed, "confirm_moves": True},
            {"samplers": samplers(500)[1:2]},
            {"groups": HALVES, "confirm_moves": True},
            {"status": "stopped", "winner": "control"},
        ]
    ):
        server.change(key, **change)
        users = [{"user_id": f"user-{n}", "attributes": {"team": team}} for n in range(10 * step)]
        question = {"experiment": key, "users": users, "expose": True}
        server.service.post("/v1/assign/batch", json=question)
        for address in ({}, {"experiment": key}):
            batch = live(80, f"{step}-{len(address)}", attributes={"team": team}, **address)
            send(server.service, batch + log[:10])
            log += batch
    for sampler in ("uniform", "weighted"):
        manifest = draw(server, key, sampler)
        assert all(group["event_ids"] for group in manifest["groups"].values())
        export = server.admin.get(f"/v1/experiments/{key}/exposures")
        replay(manifest, log, "--exposures", put(tmp_path / "exposures.csv", export.content))
        replay(manifest, log, fails=True)


def test_a_draw_of_some_days_and_a_smaller_size_replays(sqlite_server, drawn, replay):
    events, manifests = drawn
    settings = {"from": "2010-12-02", "to": "2010-12-02", "size": 4}
    for kind in KINDS:
        replay(draw(sqlite_server, manifests[kind]["experiment"], kind, **settings), events)


def test_events_that_the_service_refused_are_skipped(server, replay, tmp_path):
    key = unique()
    too_soon = live(3, "too-soon", experiment=key, group="control")
    send(server.service, too_soon)
    server.create(key=key)
    [good] = live(1, experiment=key)
    changes = [{"value": float("nan")}, {"time": moment(10**7)}, {"group": "x"}, {"time": "soon"}]
    batch = [good, too_soon[0], *(good | {"id": f"bad-{n}"} | c for n, c in enumerate(changes))]
    server.service.post("/v1/events", content=json.dumps({"events": batch}))
    manifest = draw(server, key)
    assert [each["id"] for each in manifest["refused"]] == ["too-soon-1", "too-soon-2"]
    log = too_soon + batch
    torn = put(tmp_path / "torn.jsonl", "".join(json.dumps(e) + "\n" for e in log) + '{"id": "to')
    assert "line 6: value" in replay(manifest, [torn]).stderr
    replay(manifest, [write_rows(tmp_path / "log.csv", [{"group": None} | e for e in log])])


def test_events_that_arrive_after_the_freeze(sqlite_server, replay):
    key = sqlite_server.create()["key"]
    late, log = live(2, "late", experiment=key), live(5, experiment=key)
    send(sqlite_server.service, log)
    manifest = draw(sqlite_server, key)
    log += live(5, "newer", experiment=key)
    replay(manifest, log)
    # From the log alone, these look just like events that were kept out of the draw.
    result = replay(manifest, log + late, fails=True)
    assert "'late-0' is in the log's sample but not in the draw" in result.stdout
    assert "received_at" in result.stderr
    replay(manifest, [*log, {"received_at": moment(), "events": late}])


def test_a_manifest_of_format_1_still_replays_and_loads_no_server_code():
    folder = Path(__file__).with_name("draw_v1")
    script = (
        "import sys; from assign.cli.main import main; main(sys.argv[1:], standalone_mode=False); "
        "assert not {'sqlalchemy', 'flask'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script, "replay", folder / "manifest.json", folder / "log.csv"]
    assert subprocess.check_output(command, text=True).startswith("confirmed")
