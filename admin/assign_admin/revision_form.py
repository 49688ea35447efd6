"""A form on a record that a colleague may change while it is open."""

from collections.abc import Iterable
from typing import Self

from assign.errors import Conflict
from assign_admin.forms import Form, digest

_MAX_QUOTED = 200


class RevisionForm(Form):
    """The `base.` fields say how each setting looked when the form was opened."""

    def opened_at(self, revision: int, settings: Iterable[str]) -> Self:
        self.values["revision"] = str(revision)
        self.values |= {f"base.{name}": self._fingerprint(name) for name in settings}
        return self

    def touched(self, settings: Iterable[str]) -> list[str]:
        return [name for name in settings if self._fingerprint(name) != self[f"base.{name}"]]

    def rebase(self, fresh: Self) -> None:
        """Takes in a colleague's changes, and marks the fields that both have changed."""
        bases = [name for name in fresh.values if name.startswith("base.")]
        for name in (base.removeprefix("base.") for base in bases):
            if not self.touched([name]):
                self._replace(name, fresh._part(name))
            elif fresh[f"base.{name}"] != self[f"base.{name}"]:
                self._merge(name, fresh)
        self.values |= fresh.pick("revision", *bases)
        self.status = Conflict.status

    def _merge(self, name: str, fresh: Self) -> None:
        if fresh[name] != self[name]:
            theirs = fresh[name][:_MAX_QUOTED] + "…" * (len(fresh[name]) > _MAX_QUOTED)
            message = f"a colleague changed this too, to “{theirs}”; saving again replaces that"
            self.fail(Conflict(message, field=name))

    def _fingerprint(self, name: str) -> str:
        return digest(self._part(name))

    def _part(self, name: str) -> dict[str, str]:
        inside = (f"{name}[", f"{name}:")
        return {k: text for k, text in self.values.items() if k == name or k.startswith(inside)}

    def _replace(self, name: str, part: dict[str, str]) -> None:
        stale = self._part(name)
        self.values = {k: text for k, text in self.values.items() if k not in stale} | part
