"""`assign bulk` beside a real server on the same store."""

import os
import pty
import random
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.support.servers import ASSIGN, answer
from tests.support.tables import parse_rows, put, refusal, run, write_rows
from tests.support.waiting import eventually

TARGETING = [
    {"attribute": "country", "op": "not_in", "value": ["FR"]},
    {
        "any": [
            {"attribute": "spend", "op": "gte", "value": 0.1},
            {"attribute": "beta", "op": "in", "value": [True]},
            {"attribute": "app", "op": "version_gt", "value": "1.9.0"},
        ]
    },
]


def users():
    pick = random.Random(1).choice
    return [
        {
            "user_id": user_id,
            "country": pick(["US", "DE", "FR", None]),
            "spend": pick([0.0, 0.1, 0.05, None]),
            "beta": pick([True, False, False, None]),
            "app": pick(["1.10.0", "1.9.0", "1.2", None]),
        }
        for user_id in ["007", "7", "用户", "🙂", "9007199254740993", *map(str, range(100, 600))]
    ]


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_groups_equal_the_apis(sqlite_server, tmp_path, format):
    key, rows = sqlite_server.create(targeting=TARGETING, traffic=70)["key"], users()
    asked = [
        {"user_id": row["user_id"], "attributes": {k: v for k, v in row.items() if v is not None}}
        for row in rows
    ]
    reply = sqlite_server.service.post("/v1/assign/batch", json={"experiment": key, "users": asked})
    expected = [each["group"] or "" for each in answer(reply)["assignments"]]
    assert set(expected) == {"control", "treatment", ""}

    piped = write_rows(tmp_path / f"users.{format}", rows).read_bytes()
    result = run("bulk", key, "-", "--id", "user_id", input=piped, env=sqlite_server.env)
    assert [row["group"] for row in parse_rows(result.stdout_bytes)] == expected
    assert "505 rows" in result.stderr
    assert "no group (not_targeted)" in result.stderr


def test_refusals_print_no_rows(sqlite_server, tmp_path):
    key, env = sqlite_server.create()["key"], sqlite_server.env
    good, bad = put(tmp_path / "a.csv", "id\n1\n"), put(tmp_path / "b.csv", "id\n1.23E+15\n")
    assert "b.csv, line 2" in refusal("bulk", key, good, bad, "--id", "id", env=env)
    assert f"Did you mean '{key}'" in refusal("bulk", key + "x", good, "--id", "id", env=env)
    assert "NAME=VALUE" in refusal("bulk", key, good, "--id", "id", "--set", "x", env=env)


def test_a_terminal_gets_a_progress_bar_and_stdout_only_data(sqlite_server, tmp_path):
    command = [ASSIGN, "bulk", sqlite_server.create()["key"], put(tmp_path / "a.csv", "id\n1\n")]
    screen, terminal = pty.openpty()
    env = sqlite_server.env | {"TERM": "xterm"}
    done = subprocess.run(
        [*command, "--id", "id"], env=env, stdout=subprocess.PIPE, stderr=terminal
    )
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):
        while more := file.read(4096):
            shown += more
    assert b"Assigning" in shown
    assert b"100%" in shown
    assert done.stdout in (b"id,group\n1,control\n", b"id,group\n1,treatment\n")


def test_being_terminated_leaves_no_output(sqlite_server, tmp_path):
    command = [ASSIGN, "bulk", sqlite_server.create()["key"], "--id", "id", "-o", tmp_path / "out"]
    with subprocess.Popen(command, env=sqlite_server.env, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"id\n" + b"user\n" * 100_000)
        process.stdin.flush()
        eventually(lambda: os.listdir(tmp_path))
        # Until it waits for more input: Python drops an exit that interrupts an import's callback.
        eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        process.terminate()
        process.stdin.close()
        assert process.wait(20) == 143
    assert os.listdir(tmp_path) == []
