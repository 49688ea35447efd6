"""The client that product services embed. It loads the engine and the standard library only."""

from assign.engine import Decision, Reason
from assign.sdk.client import Client

__all__ = ["Client", "Decision", "Reason"]
