import json
import stat
from contextlib import closing

import pytest

from assign.services.config.snapshots import load_config
from assign.services.config.transfer.config_files import ConfigFile, apply_config, export_config
from assign.services.installation import open_store
from assign.settings import Settings
from tests.support.servers import HALVES

WRITTEN_BY_HAND = {
    "format": 1,
    "layers": [{"key": "page"}],
    "holdouts": [{"key": "global", "traffic": 5}],
    "experiments": [
        {"key": "a", "status": "running", "groups": HALVES, "layer": "page", "traffic": 30},
        {"key": "b", "status": "running", "groups": HALVES, "layer": "page", "traffic": 70},
        {"key": "c", "groups": HALVES, "holdout": "global", "overrides": {"007": "control"}},
    ],
}


@pytest.fixture
def apply(cli):
    def run(document, *options, **how):
        return cli("apply", "-", *options, input=json.dumps(document), **how)

    return run


@pytest.fixture
def export(cli, apply):
    apply(WRITTEN_BY_HAND)
    return lambda **how: json.loads(cli("export", **how).stdout)


def reshape(cli):
    """Leaves `a` with ranges that its weights alone would not give."""
    cli("experiment", "restart", "a", "--yes")
    thirds = [part for key in ("control", "treatment", "new") for part in ("--group", f"{key}=1")]
    cli("experiment", "change", "a", *thirds, "--confirm-moves")


def test_another_store_gets_the_same_config_whole(cli, export, database, tmp_path):
    reshape(cli)
    apply_config(database, "test", ConfigFile(**export()))
    assert export_config(database).model_dump() == export()
    with closing(open_store(Settings(data_dir=tmp_path / "main", database_url=None))) as source:
        assert load_config(database)["experiments"] == load_config(source)["experiments"]


def test_applying_again_changes_nothing(export, apply):
    before = export()
    assert "already matches" in apply(before).stderr
    assert "already matches" in apply(WRITTEN_BY_HAND).stderr
    assert export() == before


def test_a_copy_catches_up_with_a_restart_once_confirmed(cli, export, apply):
    apply(export(), store="copy")
    reshape(cli)
    assert "reshuffle" in apply(export(), store="copy", status=1).stderr
    apply(export(), "--confirm-moves", store="copy")
    assert export(store="copy")["experiments"][0]["phases"] == export()["experiments"][0]["phases"]


def test_edits_follow_the_rules_of_any_change(export, apply):
    before, edited = export(), export()
    edited["holdouts"][0]["traffic"] = 10
    edited["experiments"][1]["groups"][0]["weight"] = 75
    assert "experiments[1].confirm_moves" in apply(edited, status=1).stderr
    assert (
        "changed experiment b: groups, phases"
        in apply(edited, "--confirm-moves", "--dry-run").stdout
    )
    assert export() == before
    apply(edited, "--confirm-moves")
    _, b, c = export()["experiments"]
    assert b["phases"][1]["allocation"]["control"] == [[0, 600_000]]
    assert c["holdout_share"]["traffic"] == 10
    assert "already matches" in apply(edited).stderr


def test_a_layer_changes_hands_within_one_file(export, apply):
    edited = export()
    edited["experiments"][0]["traffic"], edited["experiments"][1]["traffic"] = 60, 40
    apply(edited)
    assert [entry["layer_share"]["ranges"] for entry in export()["experiments"][:2]] == [
        [[0, 300_000], [700_000, 1_000_000]],
        [[300_000, 700_000]],
    ]


def test_an_old_file_cannot_bring_back_an_old_salt(cli, export, apply):
    old = export()
    cli("experiment", "restart", "a", "--yes")
    assert "never edited" in apply(old, "--confirm-moves", status=1).stderr


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f["experiments"][0]["phases"][0].update(salt="0" * 32), "never edited"),
        (lambda f: f["layers"][0].update(salt="0" * 32), "never edited"),
        (lambda f: f["experiments"].append(f["experiments"][2] | {"key": "d"}), "share a salt"),
        (lambda f: f["experiments"].append(f["experiments"][2]), "listed twice"),
        (lambda f: f["experiments"][0]["phases"][0]["allocation"].pop("control"), "one owner"),
        (lambda f: f["experiments"][0]["layer_share"].update(ranges=[[1, 300_001]]), "overlap"),
        (lambda f: f["experiments"][2].update(trafic=1), "experiments[2].trafic"),
        (lambda f: f.update(format=2), "format"),
    ],
)
def test_a_bad_file_is_refused_whole(export, apply, spoil, message):
    before, spoilt = export(), export()
    spoilt["holdouts"][0]["description"] = "must not be saved"
    spoil(spoilt)
    assert message in apply(spoilt, "--confirm-moves", status=1).stderr
    assert export() == before


def test_an_entry_names_only_what_it_changes(export, apply):
    before = export()["experiments"][0]
    apply({"format": 1, "experiments": [{"key": before["key"], "owner": "Growth"}]})
    after = export()["experiments"][0]
    assert {name for name in after if after[name] != before[name]} == {
        "owner",
        "revision",
        "updated_at",
    }


def test_the_file_is_private_and_opens_after_an_editor_on_windows(cli, export, tmp_path):
    path = tmp_path / "config.json"
    cli("export", "--output", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    cli("apply", path, store="copy")
    assert export(store="copy") == export()


def test_an_empty_store_does_not_overwrite_an_export(cli, export, tmp_path):
    path = tmp_path / "config.json"
    cli("export", "--output", path)
    assert "holds no config" in cli("export", "--output", path, store="mistyped", status=1).stderr
    assert json.loads(path.read_text()) == export()
