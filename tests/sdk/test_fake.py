import inspect

import pytest

from assign.errors import Invalid
from assign.sdk import Client
from assign.sdk.testing import FakeClient


def test_forces_groups_and_keeps_what_was_sent():
    with FakeClient() as client:
        client.force("checkout", "treatment", payload={"steps": 1})
        client.force("checkout", "control", user_id=42)
        client.force("checkout", None, user_id="outside")
        client.assign("checkout", "anyone").payload.clear()
        assert client.assign("checkout", "anyone").payload == {"steps": 1}
        assert client.assign("checkout", "42", expose=False).group == "control"
        assert client.assign("checkout", "outside", default="safe").group == "safe"
        assert client.assign("other", "anyone", default="safe").group == "safe"
        client.track(42, "purchase", 9.5, experiment="checkout")
    assert client.exposures == [("checkout", "anyone", "treatment")]
    assert client.events == [
        {"user_id": "42", "name": "purchase", "value": 9.5, "experiment": "checkout"}
    ]


def test_shows_mistakes():
    with pytest.raises(Invalid, match="user_id"):
        FakeClient().assign("checkout", None)
    with pytest.raises(TypeError, match="amount"):
        FakeClient().track("u", amount=3)


def test_stands_in_for_every_public_method():
    public = {name for name in vars(Client) if not name.startswith("_")}
    assert public <= vars(FakeClient).keys()
    for name in ("assign", "flush", "close"):
        real, fake = (inspect.signature(getattr(kind, name)) for kind in (Client, FakeClient))
        assert real == fake


def test_an_experiment_with_a_unit_needs_its_attribute():
    client = FakeClient()
    client.force("pricing", "control", unit="account_id")
    client.force("pricing", "treatment", user_id=7)
    assert client.assign("pricing", "ann", {"account_id": 7}).group == "treatment"
    assert client.assign("pricing", "bob", {"account_id": 8}).group == "control"
    lacking = client.assign("pricing", "cy", default="safe")
    assert (lacking.group, lacking.reason) == ("safe", "no_unit")
    assert [exposure.user_id for exposure in client.exposures] == ["ann", "bob"]
