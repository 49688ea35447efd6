"""The `Idempotency-Key` header: a request that carries one is done once."""

from collections.abc import Callable

import msgspec
from flask import Response, request

from assign.api.access import presented_secret
from assign.api.endpoints import Call, Endpoint, Reply
from assign.errors import Invalid
from assign.services.receipts import Once

HEADER = "Idempotency-Key"
MAX_KEY_LENGTH = 255


def takes_key(endpoint: Endpoint) -> bool:
    return endpoint.method != "GET" and not endpoint.inline and endpoint.permission is not None


def answer_once(call: Call, endpoint: Endpoint, respond: Callable[[], Response]) -> Response:
    key = request.headers.get(HEADER)
    if key is None or not takes_key(endpoint):
        return respond()
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise Invalid(f"must have 1 to {MAX_KEY_LENGTH} characters", field=HEADER)

    def work() -> bytes:
        response = respond()
        reply = response.status_code, response.headers.to_wsgi_list(), response.get_data()
        return msgspec.msgpack.encode(reply)

    content = msgspec.msgpack.encode([request.method, request.full_path, call.raw_body])
    once = Once(call.database, presented_secret(call.headers), key, content)
    outcome = once.run(work, resumable=endpoint.resumable)
    status, headers, body = msgspec.msgpack.decode(outcome.answer, type=Reply)
    if outcome.first_done_at:
        headers.append(("Idempotent-Replayed", "true"))
    return Response(body, status, headers)
