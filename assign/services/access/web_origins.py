"""The origins that a browser token lists, spelt as a browser sends them."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field

# A wildcard needs two labels after it, so `*.com` is none.
_ORIGIN = re.compile(
    r"([a-z][a-z0-9+.-]*)://((?:\*\.[\w-]+\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:]+\])(?::(\d{1,5}))?/?",
    re.ASCII,
)
_DEFAULT_PORTS = {"http": "80", "https": "443"}


def _as_sent(text: str) -> str:
    if not (found := _ORIGIN.fullmatch(text.strip().lower())):
        raise ValueError(
            "must look like https://shop.example.com, https://*.example.com or "
            "http://localhost:3000, in ASCII and with no path"
        )
    scheme, host, port = found.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}")


WebOrigin = Annotated[str, Field(max_length=300), AfterValidator(_as_sent)]


def is_listed(origin: str, origins: Iterable[str]) -> bool:
    """A `*` stands for one label of the host."""
    as_wildcard = re.sub(r"://[\w-]+\.", "://*.", origin, count=1, flags=re.ASCII)
    return any(listed in (origin, as_wildcard) for listed in origins)
