"""What was typed into a form, and what is wrong with it.

A field is named by its path in the services' input, such as `groups[1].weight`, so that an error
from a service finds its field.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from flask import render_template, request
from pydantic import ValidationError

from assign.errors import AssignError, Forbidden, NotFound
from assign.services.fields import problems
from assign_admin.routing import Answer

_WORDING = {"must have at least 1 character": "is required"}


class Form:
    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self.values = dict(values or {})
        self.errors: dict[str, str] = {}
        self.status = 200
        self._placed: set[str] = set()

    @classmethod
    def submitted(cls) -> Self:
        """The body of a POST, or else the query."""
        sent = request.form if request.method == "POST" else request.args
        return cls({k: text.replace("\r\n", "\n") for k, text in sent.items() if k != "csrf"})

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def pick(self, *names: str) -> dict[str, str]:
        return {name: self[name] for name in names}

    def fail(self, error: AssignError) -> None:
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

    def rows(self, name: str) -> list[str]:
        """The paths of a list's items, such as `groups[0]` and `groups[1]`."""
        item = re.compile(rf"{re.escape(name)}\[\d{{1,5}}\]")
        return list(dict.fromkeys(m[0] for path in self.values if (m := item.match(path))))

    def add_row(self, name: str, values: Mapping[str, str]) -> str:
        row = f"{name}[{len(self.rows(name))}]"
        self.values |= {f"{row}.{field}": text for field, text in values.items()}
        return row

    def remove_row(self, row: str) -> None:
        """Later rows move up."""
        name = row.rpartition("[")[0]
        kept = [other for other in self.rows(name) if other != row]
        moved = {old: f"{name}[{index}]" for index, old in enumerate(kept)}
        values = {}
        for path, text in self.values.items():
            end = path.find("]", len(name)) + 1
            if not path.startswith(f"{name}["):
                values[path] = text
            elif path[:end] in moved:
                values[moved[path[:end]] + path[end:]] = text
        self.values = values
