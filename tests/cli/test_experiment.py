import json

import pytest

HALVES = ("--group", "control=50", "--group", "treatment=50")


def test_create_change_show_and_list(cli):
    settings = {"groups": [{"key": "a", "weight": 1, "payload": [1]}, {"key": "b", "weight": 1}]}
    cli(
        "experiment",
        "create",
        "x",
        "--file",
        "-",
        "--status",
        "running",
        input=json.dumps(settings),
    )
    reweight = ("experiment", "change", "x", "--group", "a=40", "--group", "b=60")
    assert json.loads(cli(*reweight, "--dry-run").stdout)["percent_moving"] == 10
    assert "move 10%" in cli(*reweight, status=1).stderr
    cli(*reweight, "--confirm-moves", "--traffic", "12.5")
    shown = json.loads(cli("experiment", "show", "x").stdout)
    assert (shown["groups"][0]["payload"], shown["phase"]) == ([1], 2)
    row = cli("experiment", "list").stdout.splitlines()[1]
    assert " ".join(row.split()) == "x running 12.5% 2 a 40%, b 60%"
    stale = cli("experiment", "change", "x", "--traffic", "0", "--revision", "1", status=1)
    assert "now at revision 2" in stale.stderr


def test_an_empty_value_clears_a_setting(cli):
    cli("experiment", "create", "x", *HALVES, "--end-at", "2030-01-01T00:00:00Z")
    assert json.loads(cli("experiment", "change", "x", "--end-at", "").stdout)["end_at"] is None


def test_explain_before_and_after_a_restart(cli):
    created = json.loads(cli("experiment", "create", "x", *HALVES, "--status", "running").stdout)
    assert "Group bucket" in cli("experiment", "explain", "x", "007").stdout
    cli("experiment", "restart", "x", status=1, input="n\n")
    cli("experiment", "restart", "x", "--yes")
    explain = ("experiment", "explain", "x", "007", "--json")
    assert json.loads(cli(*explain).stdout)["phase"] == 2
    then = json.loads(cli(*explain, "--at", created["created_at"]).stdout)
    assert (then["user_id"], then["salt_fingerprint"]) == ("007", created["salt_fingerprint"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("experiment", "show", "absent"), "no experiment 'absent'"),
        (("experiment", "create", "x"), "groups: is required"),
        (("experiment", "create", "x", "--group", "control"), "must look like control=50"),
        (("experiment", "create", "x", *HALVES, "--traffic", "nan"), "traffic: must"),
        (("experiment", "explain", "x", "u", "--attributes", "[]"), "attributes: must be a JSON"),
        (("token", "revoke", "absent"), "no active token"),
    ],
)
def test_mistakes_get_a_message(cli, arguments, message):
    assert message in cli(*arguments, status=1).stderr


def test_tokens_that_share_a_name_are_revoked_by_id(cli):
    secret = cli("token", "create", "web", "--role", "service").stdout.strip()
    cli("token", "create", "web", "--role", "service")
    listing = cli("token", "list").stdout
    assert secret not in listing
    assert "several tokens" in cli("token", "revoke", "web", status=1).stderr
    cli("token", "revoke", listing.splitlines()[1].split()[0])
    cli("token", "revoke", "web")


def test_tags_are_tidied_filtered_by_and_carried_in_files(cli, tmp_path):
    def tags(*arguments, **options):
        return json.loads(cli("experiment", *arguments, **options).stdout)["tags"]

    tagged = ("--tag", " Mobile  App", "--tag", "checkout", "--tag", "CHECKOUT")
    owned = ("--owner", "Growth, Owner <owner@example.com>")
    assert tags("create", "one", "--group", "a=1", *tagged, *owned) == ["checkout", "mobile app"]
    assert tags("create", "two", "--group", "a=1", "--owner", "co-owner@example.com") == []
    for wanted in (("--tag", "Checkout"), ("--owner", "OWNER@example.com")):
        listed = cli("experiment", "list", *wanted).stdout.splitlines()[1:]
        assert [line.split()[0] for line in listed] == ["one"]
    assert "tags[0]: must be" in cli("experiment", "change", "one", "--tag", "a,b", status=1).output
    (file := tmp_path / "config.json").write_text(cli("export").stdout)
    cli("apply", file, store="other")
    assert tags("show", "one", store="other") == ["checkout", "mobile app"]
    assert tags("change", "one", "--tag", "") == []
    assert cli("experiment", "stale").stdout.split()[:2] == ["key", "stale"]
