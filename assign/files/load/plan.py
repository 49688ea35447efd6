"""Where each field of a record comes from: what the user said, and what the columns suggest."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal, NamedTuple

from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.files.cells import as_texts
from assign.files.read.batch import Batch
from assign.files.read.columns import fold, list_names, matching_columns

Kind = Literal["events", "exposures"]

_SHARED = ("user_id", "time", "experiment", "group", "config_version", "attributes")
FIELDS: dict[Kind, tuple[str, ...]] = {
    "events": ("id", "name", "value", *_SHARED, "payload"),
    # The last three are what an export or the SDK's log adds.
    "exposures": (*_SHARED, "unit_id", "segments", "holdout"),
}
_OTHER_NAMES = {
    "id": ("event_id",),
    "name": ("event_name", "event"),
    "time": ("timestamp", "datetime", "date"),
}
_DATE = re.compile(r"\s*(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b|\d\d? \w{3,9} \d{4}|\w{3,9} \d\d?, \d{4})")
_TIME_NAME = re.compile(r"time$|date$|stamp$|^ts$|(?:ted|red|sed|ned|ved|sent|seen)at$")
_CELLS_LOOKED_AT = 20


@dataclass(frozen=True)
class Target:
    """What loading needs to know of an experiment."""

    unit: str
    segments: Sequence[str]
    groups: Collection[str]
    """Of every phase."""
    phase: int
    phase_start: float
    is_assigned_elsewhere: bool
    is_current: bool
    """It is neither a draft nor archived."""


class Filter(NamedTuple):
    column: str
    value: str
    is_wanted: bool


@dataclass(frozen=True)
class Plan:
    """A field such as `attributes.country` is one key of `attributes`."""

    kind: Kind
    targets: Mapping[str, Target]
    columns: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    """An empty one leaves its field out, even if a column has its name."""
    filters: Sequence[Filter] = ()
    zone: tzinfo = UTC
    time_format: str | None = None
    start_of: str | None = None
    """The experiment at whose start all rows are dated."""

    def __post_init__(self) -> None:
        fields = FIELDS[self.kind]
        for name in [*self.columns, *self.constants]:
            whole, dot, key = name.partition(".")
            if whole not in fields or (dot and not (key and whole in ("attributes", "payload"))):
                raise Invalid(
                    f"{self.kind} have no field {name!r}. Write FIELD=..., where the field is "
                    f"attributes.NAME or one of {', '.join(fields)}"
                )
            if name in self.columns and name in self.constants:
                raise Invalid(f"{name!r} is given both a column and a value")
        if self.constants.get("id"):
            raise Invalid("rows with one id would be one event. Use --set id= to have ids made")
        if self.start_of and ("time" in self.columns or self.constants.get("time")):
            raise Invalid("--start-of dates every row, so it does not go with a time")
        for key in filter(None, (self.constants.get("experiment"), self.start_of)):
            if key not in self.targets:
                raise Invalid(f"there is no experiment {key!r}. See `assign experiment list`")

    @property
    def units(self) -> set[str]:
        return {target.unit for target in self._named_targets()} - {USER_ID}

    def wanted(self) -> list[str]:
        """The columns that a file must have."""
        named = [name for given in self.columns.items() for name in factors(*given)]
        has_user = USER_ID in self.columns or USER_ID in self.constants
        return [*([] if has_user else [USER_ID]), *named, *(each.column for each in self.filters)]

    def columns_among(self, names: Sequence[str]) -> dict[str, str]:
        """By field: those that were named, and the unused ones that have a field's name."""
        found = dict(self.columns)
        used = {fold(column) for column in found.values()}

        def look_for(name: str, *spellings: str) -> None:
            matches = [names[n] for each in spellings for n in matching_columns(each, names)]
            unused = [each for each in matches if "." in name or fold(each) not in used]
            if unused and name not in found and name not in self.constants:
                found[name] = unused[0]

        for name in FIELDS[self.kind]:
            look_for(name, name, *_OTHER_NAMES.get(name, ()))
        attributes = self.units
        if self.kind == "exposures":
            attributes.update(*(target.segments for target in self._named_targets()))
        has_experiment = "experiment" in found or self.constants.get("experiment")
        if self.kind == "events" and not has_experiment and "group" not in self.columns:
            found.pop("group", None)  # Such an event belongs where its user was exposed.
        for name in sorted(attributes):
            look_for(f"attributes.{name}", name)
        if self.start_of:
            found.pop("time", None)
        return found

    def check(self, first: Batch) -> str | None:
        """Stops a load in which no row could be right. Gives the experiment that dates the rows."""
        names = first.keys(())
        given = {*self.columns_among(names), *filter(self.constants.get, self.constants)}
        if self.kind == "exposures":
            self._check_exposures(given, names)
        if "time" in given:
            return None
        if self.start_of:
            return self.start_of
        if "time" not in self.constants and (column := _time_column(first, names)):
            raise Invalid(
                f"no column is named 'time'. If {column!r} holds the times, add "
                f"--map time={column}. If the rows have none, add --set time="
            )
        if key := self.constants.get("experiment"):
            return key
        current = [key for key, target in self.targets.items() if target.is_current]
        if len(current) != 1 or "experiment" in given:
            raise Invalid(
                "the rows have no times. Name their column with --map time=COLUMN, give one with "
                "--set time=TIME, or date them at an experiment's start with --start-of KEY"
            )
        return current[0]

    def _check_exposures(self, given: set[str], names: Sequence[str]) -> None:
        if not given & {"experiment", "holdout"}:
            raise Invalid(
                "name the experiment, with --set experiment=KEY or --map experiment=COLUMN"
            )
        needed = ["group"]
        if self.constants.get("experiment") and not given & {"attributes", "unit_id"}:
            needed += [f"attributes.{unit}" for unit in self.units]
        for name in needed:
            if name not in given:
                raise Invalid(
                    f"exposures need {name!r}: name its column with --map {name}=COLUMN. "
                    f"Found: {list_names(names)}"
                )

    def _named_targets(self) -> Collection[Target]:
        key = self.constants.get("experiment")
        return [self.targets[key]] if key else self.targets.values()


def factors(name: str, column: str) -> list[str]:
    """A value can be a product, such as `Quantity*UnitPrice`."""
    return [each.strip() for each in column.split("*")] if name == "value" else [column]


def _time_column(batch: Batch, names: Sequence[str]) -> str | None:
    for name in names:
        if _TIME_NAME.search(fold(name)):
            return name
        if names.count(name) == 1:
            cells = as_texts(batch.column(name)[:_CELLS_LOOKED_AT]).to_pylist()
            if any(cells) and all(_DATE.match(cell) for cell in cells if cell):
                return name
    return None
