"""Each fault strikes, and returns once it has been undone.

One that lasts calls `last`, which waits for the length of an outage or the given share of it.
"""

from tests.support.faults import freeze, full_disk, half_sent, has_ended, thaw
from tests.support.waiting import eventually


def kill_worker(postgres, replicas, last):
    replica = replicas[0]
    victim = replica.worker_processes()[0]
    victim.kill()
    eventually(lambda: has_ended(victim))
    eventually(lambda: len(replica.worker_processes()) == replica.workers)
    replica.wait_until_ready()


def kill_server(postgres, replicas, last):
    replicas[1].kill()
    replicas[1].start()


def kill_main_process(postgres, replicas, last):
    replica = replicas[0]
    orphans = replica.worker_processes()
    replica.process.kill()
    replica.process.wait()
    eventually(lambda: all(map(has_ended, orphans)), 60)
    replica.start()


def stop_postgres(postgres, replicas, last):
    postgres.stop()
    last()
    postgres.start()


def freeze_postgres(postgres, replicas, last):
    postgres.freeze()
    last()
    postgres.thaw()


def kill_server_in_outage(postgres, replicas, last):
    """What it has answered meanwhile is only in its spool."""
    postgres.stop()
    last(1 / 4)
    replicas[1].kill()
    postgres.start()
    replicas[1].start()


def freeze_replica(postgres, replicas, last):
    freeze(workers := replicas[0].worker_processes())
    last(1 / 3)
    thaw(workers)


def fill_disk(postgres, replicas, last):
    with full_disk(replicas[0].worker_processes()):
        last(1 / 3)


def restart_in_turn(postgres, replicas, last):
    for replica in replicas:
        replica.stop()
        assert replica.process.returncode == 0, "SIGTERM did not stop it cleanly"
        replica.start()


def send_bad_requests(postgres, replicas, last):
    replica = replicas[1]
    stalled = [half_sent(replica, "/v1/events", 100_000) for _ in range(50)]
    for body, status in ((b" " * (17 << 20), 413), (b"[" * 100_000, 400)):
        assert replica.admin.post("/v1/events", content=body).status_code == status
    last(1 / 10)
    for connection in stalled:
        connection.close()


FAULTS = (
    kill_worker,
    stop_postgres,
    kill_server,
    freeze_postgres,
    kill_main_process,
    freeze_replica,
    fill_disk,
    kill_server_in_outage,
    send_bad_requests,
    restart_in_turn,
)
# Through these no decision may fail, and every write must get an answer.
DATABASE_OUTAGES = (stop_postgres, freeze_postgres)
