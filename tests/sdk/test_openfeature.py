"""tests/ofrep/ asks this provider the same questions as the remote ones."""

from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from openfeature.track import TrackingEventDetails

from assign.sdk.openfeature import AssignProvider


def test_tracks_through_the_client_and_flushes_at_shutdown(connect, relay):
    client = connect()
    api.set_provider_and_wait(AssignProvider(client))
    user = EvaluationContext("ann", {"country": "US"})

    api.get_client().track("purchase", user, TrackingEventDetails(59.9, {"cart": 3}))
    api.get_client().track("nobody's")
    api.shutdown()

    [event] = relay.received("events")
    assert (event["user_id"], event["name"], event["value"]) == ("ann", "purchase", 59.9)
    assert (event["attributes"], event["payload"]) == ({"country": "US"}, {"cart": 3})
    assert client.dropped.events == 1
