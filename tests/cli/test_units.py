"""Units from the command line, and through export and apply."""

import json

HALVES = ("--group", "a=1", "--group", "b=1")


def test_a_unit_is_set_explained_and_carried_to_another_store(cli, tmp_path):
    file = tmp_path / "config.json"

    def apply(exported, **options):
        file.write_text(exported)
        return cli("apply", file, store="other", **options)

    def shown(key):
        return json.loads(cli("experiment", "show", key, store="other").stdout)

    cli("experiment", "create", "pricing", *HALVES, "--unit", "team", "--status", "running")
    cli("experiment", "create", "theirs", *HALVES, "--unit", "team", "--assigned-elsewhere")
    assert "(by team) (assigned elsewhere)" in cli("experiment", "list").stdout
    question = "experiment", "explain", "pricing", "ann"
    assert "that attribute is absent" in cli(*question).stdout
    explained = cli(*question, "--attributes", '{"team": 7}').stdout
    assert '"7" is hashed' in explained

    apply(cli("export").stdout)
    there = cli(*question, "--attributes", '{"team": 7}', store="other").stdout
    assert there.splitlines()[:-1] == explained.splitlines()[:-1]
    assert shown("theirs")["assigned_elsewhere"]

    # An export leaves out the defaults, and must still bring a draft back to them.
    cli("experiment", "change", "theirs", "--unit", "user_id", "--assigned-here")
    apply(cli("export").stdout)
    assert (shown("theirs")["unit"], shown("theirs")["assigned_elsewhere"]) == ("user_id", False)
    edited = cli("export").stdout.replace('"team"', '"device"')
    assert "fixed at launch" in apply(edited, status=1).stderr
