import pytest

from benchmarks.soak.run import two_replicas
from tests.support.postgres import postgres_bin
from tests.support.requirements import missing
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    """A PostgreSQL server to hurt, a replica with two workers, and a replica with one."""
    if not postgres_bin():
        missing("PostgreSQL")
    hold_seconds = getattr(request, "param", 900)
    with two_replicas(tmp_path_factory.mktemp("cluster"), hold_seconds, durable=False) as started:
        yield started


@pytest.fixture
def replicas(cluster):
    for replica in cluster.replicas:
        eventually(replica.is_well)
        assert replica.admin.token != replica.service.token  # Both are made before any fault.
    return cluster.replicas
