"""Markdown that strangers wrote, as HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_WEB_ADDRESS = re.compile(r"(https?://|mailto:)", re.IGNORECASE)


def markdown(text: str) -> Markup:
    parser = _parser()
    tokens = parser.parse(text)
    _adapt(tokens)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # Slow to import, and few pages need it.

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            """Any other link, such as one to a page of ours, stays as it was written."""
            return bool(_WEB_ADDRESS.match(url))

        def normalizeLinkText(self, link: str) -> str:
            return link

    # The definition of a reference would vanish from the page, unread.
    return Parser("js-default", {"html": False, "breaks": True}).disable(["image", "reference"])


def _adapt(tokens: Sequence["Token"]) -> None:
    for token in tokens:
        if token.type == "link_open":
            title = token.attrs["href"]
            token.attrs |= {"title": title, "target": "_blank", "rel": "noopener noreferrer"}
        elif token.type.startswith("heading_"):  # Below the page's own.
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        elif token.type == "table_open":  # A wide one scrolls, by keyboard too.
            token.attrs["tabindex"] = 0
        elif style := token.attrs.pop("style", None):  # The pages' policy forbids inline styles.
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        _adapt(token.children or ())
