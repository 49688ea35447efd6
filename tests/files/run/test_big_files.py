"""One process, several, and a real Dask cluster give the same bytes."""

import gzip
import multiprocessing
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest

from assign.errors import AssignError, Unavailable
from assign.files.bulk import assign_files
from assign.files.executors import THIS_PROCESS, Workers
from assign.files.options import ReadOptions
from assign.files.run import cluster as cluster_module
from assign.files.sampling import Plan, sample_files
from tests.support.dask_cluster import DaskCluster
from tests.support.definitions import definition
from tests.support.ports import free_port
from tests.support.servers import ASSIGN
from tests.support.tables import put, refusal, run, write_rows

OPTIONS = ReadOptions(partition_bytes=8_000)
ROWS = [{"id": f"e{n}", "arm": "ab"[n % 2], "value": n % 7, "note": "a\nb"} for n in range(6_000)]
KEYED = Plan(20, "seed", id="id", weight="value", group_by="arm")
BY_POSITION = Plan(20, "seed", group_by="arm")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("big")
    return {
        format: [
            write_rows(folder / f"{n}.{format}", ROWS[n : n + 2_000], row_group_size=300)
            for n in (0, 2_000, 4_000)
        ]
        for format in ("csv", "jsonl", "parquet")
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask")) as started:
        started.add_workers(2)
        yield started


@pytest.fixture
def job(tmp_path):
    """The output of a sample, or of bulk for no plan. `step` is called after each partition."""

    def output(paths, plan, workers=THIS_PROCESS, step=lambda rows: None):
        settings = {
            "options": OPTIONS,
            "workers": workers,
            "progress": lambda: nullcontext(lambda rows, done, total: step(rows)),
        }
        if plan is None:
            assign_files(definition(), paths, "id", tmp_path / "out", **settings)
        else:
            sample_files(paths, plan, **settings).write(tmp_path / "out")
        return (tmp_path / "out").read_bytes()

    return output


@pytest.mark.parametrize(
    ("format", "plan"), [("parquet", None), ("csv", BY_POSITION), ("jsonl", KEYED)]
)
def test_cores_do_not_change_the_output(files, job, format, plan):
    children = set()
    shared = job(
        files[format],
        plan,
        Workers(2),
        lambda _: children.update(multiprocessing.active_children()),
    )
    assert len(children) == 2
    assert shared == job(files[format], plan)


def test_the_command_loads_no_pandas(files, tmp_path):
    put(tmp_path / "pandas.py", "raise SystemExit('pandas was loaded')")
    command = [ASSIGN, "sample", *files["jsonl"], "-k", "1", "--id", "id"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)


def test_a_small_input_starts_no_process(job, tmp_path):
    children = []
    path = write_rows(tmp_path / "small.csv", ROWS[:1_000])
    job([path], None, Workers(2), lambda _: children.append(multiprocessing.active_children()))
    assert children == [[], []]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_gzip_does_not_change_a_sample_by_position(files, job, tmp_path, format):
    plain = files[format]
    packed = [put(tmp_path / f"{path.name}.gz", gzip.compress(path.read_bytes())) for path in plain]
    assert job(packed, BY_POSITION) == job(plain, BY_POSITION)


def test_a_local_worker_that_dies_fails_the_job_cleanly(files, job, tmp_path):
    def kill(rows):
        for child in multiprocessing.active_children():
            child.kill()

    with pytest.raises(Unavailable, match="a worker process died"):
        job(files["csv"], None, Workers(2), kill)
    assert list(tmp_path.iterdir()) == []


def test_without_dask_the_extra_is_named(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "assign.files.run.cluster")
    message = refusal("sample", *files["parquet"], "-k", 1, "--scheduler", "tcp://127.0.0.1:8786")
    assert "dask extra" in message


def test_an_absent_scheduler_is_named(files, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    assert "no Dask scheduler answers" in refusal(
        "sample", *files["parquet"], "-k", 1, "--scheduler", address
    )


@pytest.mark.parametrize("address", ["", "nonsense://", "tcp://127.0.0.1"])
def test_a_malformed_address_is_refused(files, address):
    assert "not an address" in refusal("sample", *files["parquet"], "-k", 1, "--scheduler", address)


def test_the_command_runs_on_a_cluster(files, cluster):
    command = ["sample", *files["jsonl"], "-k", 9, "--id", "id", "--seed", "s"]
    assert run(*command, "--scheduler", cluster.address).stdout == run(*command).stdout


def test_a_bad_row_on_a_cluster_is_named(job, cluster, tmp_path):
    with pytest.raises(AssignError, match=r"bad\.csv, line 3, column 'id'"):
        job([put(tmp_path / "bad.csv", "id\n1\n2.0\n")], None, Workers(scheduler=cluster.address))


@pytest.mark.parametrize(("format", "plan"), [("csv", KEYED), ("parquet", None)])
def test_killing_a_worker_midway_changes_nothing(files, job, cluster, format, plan):
    cluster.add_workers(2 - len(cluster.workers))

    def kill_once(rows):
        if rows > 2_000 and len(cluster.workers) == 2:
            with cluster.client() as client:
                done = client.run(lambda dask_worker: dask_worker.state.executed_count)
            assert len(done) == 2
            assert all(done.values())
            cluster.kill_worker()

    on_cluster = job(files[format], plan, Workers(scheduler=cluster.address), kill_once)
    assert len(cluster.workers) == 1
    assert on_cluster == job(files[format], plan)


def test_losing_every_worker_ends_the_job(files, job, cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "WORKER_WAIT_SECONDS", 0.2)
    cluster.add_workers(0 if cluster.workers else 1)

    def kill_all(rows):
        while cluster.workers:
            cluster.kill_worker()

    with pytest.raises(Unavailable, match="had no worker"):
        job(files["csv"], KEYED, Workers(scheduler=cluster.address), kill_all)
