"""What a proxy in front says about a request. It is believed only from a trusted address."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from assign.settings import Settings


def see_through_proxy(environ: dict[str, Any], settings: Settings) -> None:
    """Puts the browser's own address, scheme and host into a WSGI environment."""
    chain, schemes, hosts = (
        [part.strip() for part in environ.pop(f"HTTP_X_FORWARDED_{name}", "").split(",")]
        for name in ("FOR", "PROTO", "HOST")
    )

    def is_trusted(address: IPv4Address | IPv6Address | None) -> bool:
        return address is not None and any(address in net for net in settings.trusted_proxies)

    client = read_address(environ["REMOTE_ADDR"])
    if not is_trusted(client):
        return
    # Each proxy appends the address that it saw. Anything before the first stranger's is forgeable.
    while chain and is_trusted(client) and (sender := read_address(chain.pop())):
        client = sender
    environ["REMOTE_ADDR"] = str(client)
    if schemes[-1].lower() in ("http", "https"):
        environ["wsgi.url_scheme"] = schemes[-1].lower()
    if hosts[-1]:
        environ["HTTP_HOST"] = hosts[-1]


def read_address(text: str) -> IPv4Address | IPv6Address | None:
    """With or without a port. An IPv4 address may come in its IPv6 form."""
    wrapped = re.fullmatch(r"\[([^%\]]+)(?:%\w+)?\](?::\d+)?|([\d.]+):\d+", text)
    try:
        address = ip_address(wrapped[1] or wrapped[2] if wrapped else text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
