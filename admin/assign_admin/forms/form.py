"""What was typed into a form, what is wrong with it, and whether a colleague has saved since.

A field is named by its path in the services' input, such as `groups[1].weight`, so that an error
from a service finds its field.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from flask import render_template, request
from pydantic import ValidationError

from assign.errors import AssignError, Conflict, Forbidden, Invalid, NotFound
from assign.services.fields import problems
from assign.services.json_input import read_json, same_json
from assign_admin.forms.field_codecs import Codec
from assign_admin.presenters import formats
from assign_admin.web.routing import Answer

# Bounds how deeply the fields' paths can nest.
_MAX_NAME_LENGTH = 220
# Each drawing of a form has its own.
_OWN_FIELDS = ("csrf", "once")
_WORDING = {
    "is required": "fill this in",
    "must have at least 1 character": "fill this in",
    "must have 1 to 256 characters": "enter an id of 1 to 256 characters",
    "must have at least 1 item, not 0": "add at least one",
    "must be after start_at": "must be after the start",
}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Form:
    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self.values = dict(values or {})
        self.errors: dict[str, str] = {}
        self.status = 200
        self.changed_by = "a colleague"
        """Who has saved since the form was opened."""
        self._placed: set[str] = set()

    @classmethod
    def submitted(cls) -> Self:
        """The body of a POST, or else the query."""
        sent = request.form if request.method == "POST" else request.args
        names = [name for name in sent if name not in _OWN_FIELDS and len(name) <= _MAX_NAME_LENGTH]
        if sent is request.args:  # A link must not slip in a value that the page does not show.
            names = [name for name in names if not name.endswith(":exact")]
        return cls({name: sent[name].replace("\r\n", "\n") for name in names})

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def pick(self, *names: str) -> dict[str, str]:
        return {name: self[name] for name in names}

    def put(self, name: str, value: object, codec: Codec) -> None:
        """Where the field cannot show a value exactly, a hidden one beside it carries the value."""
        text = self.values[name] = codec.show(value)
        with suppress(Invalid):
            if same_json(codec.read(text), value):
                return
        self.values[f"{name}:exact"] = json.dumps([digest([codec.name, text]), value])

    def get(self, name: str, codec: Codec) -> Any:
        """The value that was put, if the text is untouched. None, with an error, if unreadable."""
        try:
            match read_json(self.values.get(f"{name}:exact", "null").encode()):
                case [shown, value] if shown == digest([codec.name, self[name]]):
                    return value
            return codec.read(self[name])
        except AssignError as error:
            self.fail(Invalid(error.message, field=name))
            return None

    def fail(self, error: AssignError) -> None:
        """A field keeps its first error, which is the nearest to the cause."""
        self.errors.setdefault(error.field or "", _WORDING.get(error.message, error.message))
        self.status = error.status

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Ends the block at a refusal, and keeps the refusal to show with what was typed."""
        try:
            yield
        except ValidationError as error:
            for problem in problems(error):
                self.fail(problem)
        except (Forbidden, NotFound):
            raise
        except AssignError as error:
            self.fail(error)

    def render(self, template: str, **context: object) -> Answer:
        return render_template(template, form=self, **context), self.status

    def error(self, name: str, *, inside: bool = True) -> str:
        """For showing beside the field. `inside` includes errors deeper in the field's value."""
        deeper = (f"{name}.", f"{name}[") if inside else ()
        paths = [path for path in self.errors if path == name or path.startswith(deeper)]
        self._placed.update(paths)
        return self.errors[paths[0]] if paths else ""

    def unplaced(self) -> list[str]:
        """The errors that no field has shown."""
        left = ((path, text) for path, text in self.errors.items() if path not in self._placed)
        return [f"{path}: {text}" if path else text for path, text in left]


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
            theirs = formats.quotation(fresh[name])
            message = f"{self.changed_by} changed this too, to {theirs}; saving again replaces that"
            self.fail(Conflict(message, field=name))

    def _fingerprint(self, name: str) -> str:
        return digest(self._part(name))

    def _part(self, name: str) -> dict[str, str]:
        inside = (f"{name}[", f"{name}:")
        return {k: text for k, text in self.values.items() if k == name or k.startswith(inside)}

    def _replace(self, name: str, part: dict[str, str]) -> None:
        stale = self._part(name)
        self.values = {k: text for k, text in self.values.items() if k not in stale} | part
