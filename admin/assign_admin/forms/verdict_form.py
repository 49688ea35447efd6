"""A verdict and its note, as one reviewer typed them over what they had saved."""

import json
from datetime import datetime
from typing import Protocol, Self

from flask import request

from assign.errors import Conflict, Invalid
from assign.services.reviews.verdicts import NewVerdict
from assign_admin.forms.form import Form
from assign_admin.presenters import formats
from assign_admin.web import current


class Saved(Protocol):
    @property
    def verdict(self) -> str | None: ...
    @property
    def note(self) -> str: ...
    @property
    def time(self) -> datetime: ...


class VerdictForm(Form):
    """A skip is the empty choice, which differs from no choice. workbench.js reads `opened_on`."""

    is_sent = False
    _saved: dict[str, str]
    _opened_on: str

    @classmethod
    def over(cls, saved: Saved | None) -> Self:
        """As it was posted, unless someone else typed it before this reviewer signed in."""
        shown = {"verdict": saved.verdict or "", "note": _as_typed(saved.note)} if saved else {}
        now = json.dumps(shown | {"time": saved.time.isoformat()} if saved else None)
        form = cls(shown)
        if request.method == "POST" and request.form.get("reviewer") in (None, current.actor()):
            form = cls.submitted()
            form.is_sent = True
        form._saved, form._opened_on = shown, form.values.get("opened_on", now)
        form.values |= {"reviewer": current.actor(), "opened_on": now}
        return form

    @property
    def is_saved(self) -> bool:
        return self._typed() == self._saved

    def change(self) -> NewVerdict | None:
        """None if there is nothing new to save. It never replaces a verdict that was not seen."""
        if "verdict" not in self.values:
            raise Invalid("choose a verdict, or Skip")
        if self.is_saved:
            return None
        if self._saved and self._opened_on != self["opened_on"]:
            # Untouched since it was opened. In the JSON, the fields come before the time.
            if self._opened_on.startswith(json.dumps(self._typed()).removesuffix("}")):
                return None
            verdict, note = self._saved["verdict"] or "Skip", self._saved["note"]
            quoted = f", with the note {formats.quotation(note)}"
            raise Conflict(
                f"since this page opened, “{verdict}” was saved{quoted if note else ''}; "
                "saving again replaces that"
            )
        return NewVerdict(verdict=self["verdict"] or None, note=self["note"])

    def _typed(self) -> dict[str, str]:
        return self.pick("verdict", "note")


def _as_typed(note: str) -> str:
    return note.replace("\r\n", "\n").replace("\r", "\n")
