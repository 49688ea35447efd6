"""Loaded by Schemathesis, in its own process."""

import schemathesis

_sent_keys = set()


@schemathesis.hook
def before_call(context, case, kwargs):
    """Sends each Idempotency-Key once. Sent again, it would be refused with the body unread."""
    key = repr((case.headers or {}).get("Idempotency-Key"))
    if case.headers and key in _sent_keys:
        case.headers.pop("Idempotency-Key", None)
    _sent_keys.add(key)
