"""The files that 0.1.0 wrote still serve their purpose."""

import json

import pytest

from assign.sdk import Client
from tests.release.record import SAVED_SAMPLES
from tests.release.recorded import Recorded
from tests.support.ports import free_port
from tests.support.servers import Server
from tests.support.tables import run


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Recorded(tmp_path_factory.mktemp("files"))


def test_an_export_gives_another_store_the_same_groups(files, tmp_path):
    server = Server(tmp_path)
    server.cli("apply", files.folder / "export.json")
    with server:
        api = server.service
        api.base_url = f"{server.url}/v1"
        files.check_decisions(api, ignoring={"config_version", "phase"})


def test_a_saved_snapshot_gives_the_same_groups_with_no_server(files):
    nowhere, snapshot = f"http://127.0.0.1:{free_port()}", files.folder / "snapshot.json"
    token, users = files.access["tokens"]["service"], files.read("users.json")
    with Client(nowhere, token, snapshot_path=snapshot, start_timeout=0) as client:
        for key, decisions in files.read("decisions.json").items():
            given = [client.assign(key, u["user_id"], u["attributes"], expose=False) for u in users]
            assert [(d.group, d.reason, d.payload) for d in given] == [
                (d["group"], d["reason"], d["payload"]) for d in decisions
            ], key


def test_manifests_replay(recorded, tmp_path):
    log = recorded.folder / "log.jsonl"
    manifests = list(recorded.folder.glob("manifest-*.json"))
    assert len(manifests) == 6
    for manifest in manifests:
        run("replay", manifest, log)
        drawn = json.loads(manifest.read_text())["groups"]["treatment"]["event_ids"][0]
        lines = [line for line in log.read_text().splitlines() if json.loads(line)["id"] != drawn]
        (tmp_path / "short.jsonl").write_text("\n".join(lines))
        assert drawn in run("replay", manifest, tmp_path / "short.jsonl", fails=True).output


@pytest.mark.parametrize("kind", SAVED_SAMPLES)
def test_saved_samples_merge_as_they_did(files, kind):
    merged = run("merge", *(files.folder / f"{kind}-{part}.state" for part in "ab"))
    assert merged.stdout_bytes == (files.folder / f"{kind}-merged.csv").read_bytes()
