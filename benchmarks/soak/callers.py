"""Clients that do what a careful one would: retry at the other replica until one answers."""

import itertools
import time
from typing import NamedTuple

import httpx

GIVE_UP_SECONDS = 90


class Attempt(NamedTuple):
    is_decision: bool
    began: float
    seconds: float
    status: int | None
    """None where no answer came."""


class Caller:
    def __init__(self, replicas, token, attempts, timeout):
        headers = {"Authorization": f"Bearer {token}"}
        self._client = httpx.Client(headers=headers, timeout=timeout, verify=False)
        self._urls = itertools.cycle([replica.url for replica in replicas])
        self._attempts = attempts
        self.was_in_doubt = False
        """An earlier attempt of the last call may have been served."""

    def close(self):
        self._client.close()

    def __call__(self, method, path, body=None, expect=(200,)):
        deadline, self.was_in_doubt = time.monotonic() + GIVE_UP_SECONDS, False
        while True:
            reply = self._attempt(method, path, body)
            if reply is not None and reply.status_code in expect:
                return reply
            if reply is not None:
                may_pass = reply.status_code == 503 and "retry-after" in reply.headers
                assert may_pass, f"{method} {path}: {reply.status_code} {reply.text}"
            assert time.monotonic() < deadline, f"{method} {path}: no replica recovered"
            time.sleep(0.2 if self.was_in_doubt else 0)
            self.was_in_doubt = True

    def _attempt(self, method, path, body):
        began = time.monotonic()
        try:
            reply = self._client.request(method, next(self._urls) + path, json=body)
        except httpx.TransportError:
            reply = None
        status = None if reply is None else reply.status_code
        self._attempts.append(
            Attempt(path == "/v1/assign", began, time.monotonic() - began, status)
        )
        return reply


def deliver(call, generator, kind, items):
    """One batch in ten is sent twice, as if its answer had been lost."""
    for _ in range(2 if generator.random() < 0.1 else 1):
        receipt = call("POST", f"/v1/{kind}", {kind: items}).json()
        assert receipt == {"accepted": len(items), "rejected": []}, receipt
