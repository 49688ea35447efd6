"""What an alert says, and the body that each kind of receiver is sent.

An alert leaves the service, where no erasure or blind review can follow it. So it holds no user id,
no free text in which one could stand, and no group of an experiment that is under blind review.
"""

import html
import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from assign.engine.times import format_time

AlertType = Literal[
    "guardrail_harmed",
    "srm_alarm",
    "mismatches",
    "refusals",
    "ramp_halted",
    "proposal",
    "goal_decided",
    "review_waiting",
    "change",
]
Format = Literal["standard", "slack"]

# Slack refuses a section of more than 3,000 characters.
_MAX_SLACK_TEXT = 2_900


class Alert(NamedTuple):
    type: AlertType | Literal["test"]
    subject: str
    """Tells its cause from all others of its type, such as `checkout/1` for a phase."""
    text: str
    path: str
    """The admin page that shows more."""
    data: Mapping[str, Any]
    time: datetime | None = None
    """When it arose, where that is known. A webhook hears of nothing from before it was made."""

    @property
    def cause(self) -> str:
        return f"{self.type}/{self.subject}"


def body(format: Format, alert: Alert, now: datetime, store: str, public_url: str | None) -> str:
    url = public_url and f"{public_url}/admin{alert.path}"
    if format == "slack":
        text = f"[{store}] {alert.text}" if store else alert.text
        owner = alert.data.get("owner")
        return json.dumps(_slack_message(f"{text} Owner: {owner}" if owner else text, url))
    data = {"text": alert.text, "url": url, "store": store or None, **alert.data}
    timestamp = format_time(alert.time or now)
    return json.dumps({"type": alert.type, "timestamp": timestamp, "data": data})


def _slack_message(text: str, url: str | None) -> dict[str, Any]:
    """Escaping stops mentions and links, and `plain_text` stops formatting."""
    text = html.escape(text, quote=False)
    if len(text) > _MAX_SLACK_TEXT:
        text = re.sub(r"&\w*$", "", text[:_MAX_SLACK_TEXT]) + "…"
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    ]
    if url:
        link = {"type": "mrkdwn", "text": f"<{url}|Open in assign>", "verbatim": True}
        blocks.append({"type": "context", "elements": [link]})
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
