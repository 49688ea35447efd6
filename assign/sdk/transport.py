"""HTTP to the one server that the client was given. No redirect or proxy ever sees the token."""

import encodings.idna  # noqa: F401 (a fork during a thread's first import of it would hang the child)
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Self
from urllib.parse import quote, urlsplit

from assign import SDK_VERSION
from assign.errors import Invalid, Unavailable

TIMEOUT_SECONDS = 10
MAX_TIMEOUT_SECONDS = 160


@dataclass(frozen=True, slots=True)
class Address:
    is_secure: bool
    host: str
    port: int
    prefix: str
    token: str = field(repr=False)

    @classmethod
    def parse(cls, url: object, token: object) -> Self:
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise Invalid("must be a token from `assign token create`", field="token")
        try:
            parts = urlsplit(str(url).strip())
            port = parts.port
        except ValueError as error:
            raise Invalid(str(error), field="url") from None
        has_extras = parts.username or parts.query or parts.fragment
        if parts.scheme not in ("http", "https") or not parts.hostname or has_extras:
            raise Invalid("must look like http://HOST:PORT or https://HOST/PATH", field="url")
        is_secure = parts.scheme == "https"
        prefix = quote(parts.path.rstrip("/"), safe="/%")
        return cls(is_secure, parts.hostname, port or (443 if is_secure else 80), prefix, token)


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    etag: str | None
    body: bytes

    @property
    def problem(self) -> str:
        try:
            return f"HTTP {self.status}, {json.loads(self.body)['error']['message']}"
        except (ValueError, LookupError, TypeError):
            hint = ", a redirect, which is not followed" if 300 <= self.status < 400 else ""
            return f"HTTP {self.status}{hint}"


class Transport:
    """One kept-alive connection, for one thread."""

    def __init__(self, address: Address, timeout: float | None = None) -> None:
        self._address, self._timeout = address, timeout
        self._connection: HTTPConnection | None = None
        # A request that the server needs longer for would otherwise time out on every retry.
        self._longer_timeouts: dict[str, float] = {}
        self._headers = {
            "Authorization": f"Bearer {address.token}",
            "Content-Type": "application/json",
            "User-Agent": f"assign-python/{SDK_VERSION}",
        }

    def request(
        self,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str | None] = {},
        method: str | None = None,
    ) -> Answer:
        """By default a POST, if there is a body. Raises `Unavailable` without a whole answer."""
        method = method or ("GET" if body is None else "POST")
        sent = self._headers | {name: value for name, value in headers.items() if value}
        timeout = self._longer_timeouts.pop(path, self._timeout or TIMEOUT_SECONDS)
        while True:
            is_reused = self._connection is not None and self._connection.sock is not None
            try:
                return self._exchange(method, path, body, sent, timeout)
            except (OSError, HTTPException) as error:
                self.close()
                if isinstance(error, TimeoutError):
                    self._longer_timeouts[path] = min(2 * timeout, MAX_TIMEOUT_SECONDS)
                # The server may have hung up on an idle connection. Every request can be repeated.
                if not is_reused or isinstance(error, TimeoutError):
                    where = f"{self._address.host}:{self._address.port}"
                    raise Unavailable(f"no answer from {where}: {error!r}") from error

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> Answer:
        address = self._address
        if self._connection is None:
            kind = HTTPSConnection if address.is_secure else HTTPConnection
            self._connection = kind(address.host, address.port, timeout=TIMEOUT_SECONDS)
        self._connection.request(method, address.prefix + path, body, headers)
        self._connection.sock.settimeout(timeout)
        with self._connection.getresponse() as response:
            return Answer(response.status, response.getheader("ETag"), response.read())
