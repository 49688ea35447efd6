"""Serves browser tokens, which anyone may hold: their origins, their limits and their own thread.

Every endpoint refuses such a token, and the gateway then brings the request here. So a service's
request pays nothing for this.
"""

import time
from contextlib import suppress
from ipaddress import ip_network

import structlog
from granian.rsgi import HTTPProtocol, Scope

from assign.api.access import presented_secret
from assign.api.browsers import Deciding, Fetching, Handler, Reporting, handler_for
from assign.api.endpoints import Call, Endpoint, Reply
from assign.api.replies import error_reply, json_reply
from assign.errors import Forbidden, TooLarge, TooMany, Unauthenticated, Unavailable
from assign.server.bodies import SMALL_BODY_BYTES, BodyReader, discard
from assign.server.pools import Pool
from assign.server.proxy import read_address, see_through_proxy
from assign.server.rates import Allowances
from assign.server.worker import Worker
from assign.services.access.tokens import Token, token_hash
from assign.services.access.web_origins import is_listed
from assign.services.ingest.batches import batch_items

MAX_RECORDS = 100
# What a closing page may still send.
MAX_REPORT_BYTES = 64 << 10
BYTES_PER_RECORD = 1 << 10
WARN_SECONDS = 60

_VARY = ("vary", "origin")

log = structlog.get_logger()


class BrowserGateway:
    def __init__(self, worker: Worker) -> None:
        self.bodies = BodyReader(16 << 20)
        self._worker = worker
        self._pool = Pool("browser", 1)
        self._by_address = Allowances(worker.settings.browser_address_rate)
        self._by_token = Allowances(worker.settings.browser_token_rate)
        self._warn_at = 0.0

    def preflight(self, endpoint: Endpoint | None, scope: Scope) -> Reply | None:
        """`endpoint` is the one that a POST would reach. None unless a page may call it."""
        origin = scope.headers.get("origin")
        if not (origin and endpoint and handler_for("POST", endpoint.path)):
            return None
        if not self._is_listed_by_any(origin):
            return _readable(error_reply(_unlisted(origin)), None)
        asked = scope.headers.get("access-control-request-headers") or "authorization"
        headers = [
            ("access-control-allow-methods", "POST"),
            ("access-control-allow-headers", asked),  # Tracing libraries add their own.
            ("access-control-max-age", "7200"),
        ]
        return _readable((204, headers, b""), origin)

    async def serve(
        self,
        endpoint: Endpoint | None,
        scope: Scope,
        protocol: HTTPProtocol,
        path: str,
        refusal: Reply,
    ) -> Reply:
        """`refusal` stands, unless the request is one that a browser token may make."""
        origin, token = scope.headers.get("origin"), self._browser_token(scope)
        handler = handler_for(endpoint.method, endpoint.path) if endpoint else None
        if token and origin is not None and not is_listed(origin, token.origins):
            refusal, token, origin = error_reply(_unlisted(origin)), None, None
        if not (token and handler):
            await discard(protocol)
            return _readable(refusal, origin if origin and self._is_listed_by_any(origin) else None)
        body = b""
        try:
            limit = MAX_REPORT_BYTES if isinstance(handler, Reporting) else SMALL_BODY_BYTES
            declared = scope.headers.get("content-length")
            body = await self.bodies.read(protocol, int(declared) if declared else None, limit)
            reply = await self._run(
                handler, Call(self._worker, token, scope.headers, path, body), scope
            )
        except Unavailable:  # Its message can name the database's host.
            reply = error_reply(Unavailable("this cannot be stored just now; send it again"))
        except Exception as error:
            reply = error_reply(error)
        finally:
            self.bodies.release(body)
        return _readable(reply, origin)

    async def _run(self, handler: Handler, call: Call, scope: Scope) -> Reply:
        if isinstance(handler, Fetching):
            return handler.handler(call, lambda: self._may_add_member(call.token, scope))
        if isinstance(handler, Deciding):
            self._spend(call.token, scope, 1)
            return handler.handler(call)
        # The size is paid for first, so that a sender with nothing left has nothing parsed.
        paid = 1 + len(call.raw_body) // BYTES_PER_RECORD
        self._spend(call.token, scope, paid)
        items = batch_items(call.raw_body, handler.field)
        if len(items) > MAX_RECORDS:
            raise TooLarge(
                f"a browser token may send at most {MAX_RECORDS} {handler.field} at once"
            )
        self._spend(call.token, scope, max(len(items) - paid, 0))
        self._worker.database.refuse_if_down()
        receipt = await self._pool.run(handler.handler, self._worker, call.token, items)
        return json_reply(receipt.model_dump())

    def _may_add_member(self, token: Token, scope: Scope) -> bool:
        """Every load adds one, so they have allowances of their own and crowd out no report."""
        with suppress(TooMany):
            self._spend(token, scope, 1, purpose="members")
            return True
        return False

    def _spend(self, token: Token, scope: Scope, cost: int, purpose: str = "reports") -> None:
        now, address = time.monotonic(), self._address(scope)
        limits = [
            (self._by_address, (purpose, token.id, address), "address"),
            (self._by_token, (purpose, token.id), "token"),
        ]
        for allowances, sender, name in limits:
            if not allowances.covers(sender, cost, now):
                if now >= self._warn_at:
                    self._warn_at = now + WARN_SECONDS
                    log.warning("browser_rate_limited", token_id=token.id, by=name, address=address)
                raise TooMany(f"this {name} may send {allowances.rate:,} records a second")
        for allowances, sender, _ in limits:
            allowances.spend(sender, cost, now)

    def _address(self, scope: Scope) -> str:
        # Granian's type stubs lack this method.
        forwarded = ",".join(scope.headers.get_all("x-forwarded-for"))  # type: ignore[attr-defined]
        environ = {"REMOTE_ADDR": scope.client, "HTTP_X_FORWARDED_FOR": forwarded}
        see_through_proxy(environ, self._worker.settings)
        address = read_address(environ["REMOTE_ADDR"])
        if address and address.version == 6:  # One visitor has a whole /64.
            return str(ip_network((address, 64), strict=False))
        return str(address)

    def _browser_token(self, scope: Scope) -> Token | None:
        with suppress(Unauthenticated):
            tokens = self._worker.config.current.tokens
            token = tokens.get(token_hash(presented_secret(scope.headers)))
            if token and token.role == "browser":
                return token
        return None

    def _is_listed_by_any(self, origin: str) -> bool:
        tokens = self._worker.config.current.tokens.values()
        return is_listed(origin, (listed for token in tokens for listed in token.origins))


def _unlisted(origin: str) -> Forbidden:
    problem = f"the origin {origin[:300]!r} is not listed for this browser token"
    return Forbidden(problem, code="unlisted_origin")


def _readable(reply: Reply, origin: str | None) -> Reply:
    """Lets the pages of this origin read it."""
    status, headers, body = reply
    if origin is not None:
        shown = ("access-control-expose-headers", "date, etag, retry-after")
        headers = [*headers, ("access-control-allow-origin", origin), shown]
    return status, [*headers, _VARY], body
