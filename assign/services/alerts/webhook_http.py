"""One POST to a receiver. It follows no redirect, uses no proxy, and ends at a deadline.

The name is resolved once, and the socket is connected to the very address that was checked, so a
name that changes its answer gains nothing. No problem quotes the URL's path, which can be a secret.
"""

import re
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

TIMEOUT_SECONDS = 10

Networks = Sequence[IPv4Network | IPv6Network]

_IPV6_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Clouds serve their machines' metadata here, and `is_global` lets that through.
_INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


class Outcome(NamedTuple):
    status: int | None = None
    problem: str | None = None
    """None if the receiver accepted it."""
    retry_after: int = 0
    """The seconds that the receiver asked for."""


class _NotAllowed(Exception):
    pass


def is_allowed(address: IPv4Address | IPv6Address, networks: Networks) -> bool:
    """Whether it is public, or in one of `networks`."""
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if any(address in network for network in networks):
        return True
    if isinstance(address, IPv6Address):
        carried = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour
        if carried:
            return is_allowed(carried, networks)
        return address in _IPV6_UNICAST and address.is_global
    is_internal = any(address in network for network in _INTERNAL)
    return address.is_global and not address.is_multicast and not is_internal


def refusal(address: object) -> str:
    return f"{address} is not a public address, and ASSIGN_WEBHOOK_NETWORKS does not list it"


def post(url: str, body: bytes, headers: Mapping[str, str], networks: Networks) -> Outcome:
    parts, deadline = urlsplit(url), time.monotonic() + TIMEOUT_SECONDS
    host, is_secure = parts.hostname or "", parts.scheme == "https"
    port = parts.port or (443 if is_secure else 80)
    connection = (
        HTTPSConnection(host, port, context=_tls()) if is_secure else HTTPConnection(host, port)
    )
    try:
        with (
            _connected(host, port, networks, deadline) as plain,
            _cut_off(plain, deadline),
            closing(connection),
        ):
            connection.sock = (
                _tls().wrap_socket(plain, server_hostname=host) if is_secure else plain
            )
            target = f"{parts.path}?{parts.query}" if parts.query else parts.path
            connection.request("POST", target, body, headers)
            with connection.getresponse() as response:
                return _outcome(response)
    except _NotAllowed as error:
        return Outcome(problem=str(error))
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, TimeoutError) or time.monotonic() >= deadline:
            return Outcome(problem=f"no answer within {TIMEOUT_SECONDS} seconds")
        cause = getattr(error, "strerror", None) or "no HTTP answer"
        return Outcome(problem=f"could not reach {host}: {cause}")


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _connected(host: str, port: int, networks: Networks, deadline: float) -> socket.socket:
    found = [str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    allowed = [address for address in found if is_allowed(ip_address(address), networks)]
    if not allowed:
        raise _NotAllowed(refusal(found[0]))
    failure: OSError = TimeoutError()
    while allowed and (left := deadline - time.monotonic()) > 0:
        share = left / len(allowed)  # An address that is silent leaves time for the next.
        try:
            connected = socket.create_connection((allowed.pop(0), port), share)
        except OSError as error:
            failure = error
        else:
            connected.settimeout(left)
            return connected
    raise failure


@contextmanager
def _cut_off(connected: socket.socket, deadline: float) -> Iterator[None]:
    """A socket's own timeout starts again with each byte that a receiver lets drip."""

    def shut() -> None:
        with suppress(OSError):
            handle.shutdown(socket.SHUT_RDWR)

    with connected.dup() as handle:  # TLS takes the original over.
        timer = threading.Timer(deadline - time.monotonic(), shut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _outcome(response: HTTPResponse) -> Outcome:
    status = response.status
    if 200 <= status < 300:
        return Outcome(status)
    problem = f"the receiver answered {status}"
    if 300 <= status < 400:
        problem += ", a redirect, which is not followed"
    # Slack names the cause in one word. A longer body might repeat the URL.
    elif re.fullmatch(rb"[a-z_]{1,40}", word := response.read(41)):
        problem += f" ({word.decode()})"
    wait = response.getheader("Retry-After", "")
    return Outcome(status, problem, int(wait) if re.fullmatch("[0-9]{1,9}", wait) else 0)
