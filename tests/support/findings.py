"""What a server has learnt about an experiment from its clients."""

from tests.support.servers import answer


def health(server, key):
    return answer(server.admin.get(f"/v1/experiments/{key}/health"))


def sampled(server, key):
    """Each group's count and events in the uniform sample."""
    return answer(server.admin.get(f"/v1/experiments/{key}/samples/uniform"))["groups"]
