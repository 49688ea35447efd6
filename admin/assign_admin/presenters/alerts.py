"""Each type of alert in words: its name, when it comes, and its tone."""

from typing import NamedTuple


class AlertLabel(NamedTuple):
    name: str
    hint: str
    tone: str


ALERT_LABELS = {
    "guardrail_harmed": AlertLabel("Harmed guardrail", "A guardrail is worse in a group.", "bad"),
    "srm_alarm": AlertLabel("Uneven split", "The groups' sizes do not fit their weights.", "bad"),
    "mismatches": AlertLabel("Mismatches", "A client served the wrong group.", "bad"),
    "refusals": AlertLabel("Refused reports", "Exposures or events were not stored.", "warn"),
    "ramp_halted": AlertLabel("Halted ramp", "A ramp plan waits for its owner.", "warn"),
    "proposal": AlertLabel("Proposal", "A change waits for approval.", "info"),
    "goal_decided": AlertLabel("Decided goal", "A goal is better, worse or unmoved.", "info"),
    "review_waiting": AlertLabel("Waiting review", "A new draw needs verdicts.", "plain"),
    "change": AlertLabel("Change", "An experiment, or what it uses, was edited.", "plain"),
}
