"""What the translators share. One raises `Invalid` for whatever it cannot reproduce exactly."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from assign.engine.allocation import allocate
from assign.engine.imported.operators import compile_imported, operator_name, parse_operator
from assign.engine.targeting import leaves, operands
from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.services.config.settings.experiment_settings import NewExperiment
from assign.services.config.settings.origins import MAX_VARIATIONS, Hash, Origin
from assign.services.fields import validate

Condition = dict[str, Any]
GrowthBookSdk = Literal[
    "javascript-1", "javascript-1.3", "javascript-1.4", "javascript-2", "python-4"
]


class Foreign(BaseModel):
    """Part of another system's file. Its SDKs skip fields that they do not know, and so do we."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, frozen=True)


@dataclass(frozen=True)
class ImportOptions:
    """What only the owner of the calling applications can know."""

    id_attributes: tuple[str, ...] = ()
    """Attributes, beside the system's own user id, whose value will be passed as the user id."""
    code_points: bool = False
    without_sticky_bucketing: bool = False
    sdk: GrowthBookSdk | None = None
    """Which kind served the file. Without it, a flag that they read differently is refused."""


class Identity(NamedTuple):
    """How callers here will pass the attribute that the origin hashes."""

    id_attribute: str
    """The origin's name for what is passed as the user id."""
    unit: str
    notes: list[str]


@dataclass(frozen=True)
class Translation:
    settings: NewExperiment
    origin: Origin
    notes: list[str]
    """What the calling applications have to do for this experiment."""


# A flag's key, and what translates it. The result is None for a flag that is no experiment.
Candidate = tuple[str, Callable[[], Translation | None]]


def translation(
    settings: dict[str, Any],
    origin: dict[str, Any],
    positions: list[tuple[float, float]],
    notes: list[str],
) -> Translation:
    """`positions` holds the start and width of each group's variation."""
    if len(positions) > MAX_VARIATIONS:
        raise Invalid(f"it has more than {MAX_VARIATIONS} variations")
    new = validate(NewExperiment, settings)
    new.check()
    if new.unit == USER_ID:  # The digest must stay what it was in releases that had no units.
        settings = {name: value for name, value in settings.items() if name != "unit"}
    else:
        _check_unit(new, origin["id_attribute"])
    variations = [
        {"start": start, "width": width, "buckets": owned[0] if owned else (0, 0)}
        for (start, width), owned in zip(positions, allocate(new.weights).values(), strict=True)
    ]
    origin = origin | {"split": origin["split"] | {"variations": variations}}
    text = json.dumps([settings, origin], default=_as_in_file, sort_keys=True)
    kept = validate(Origin, origin | {"digest": hashlib.sha256(text.encode()).hexdigest()})
    read = {leaf["attribute"] for leaf in leaves(new.targeting)} | ({new.unit} - {USER_ID})
    if names := sorted(read - {kept.id_attribute}):
        notes = [*notes, f"Pass these attributes: {', '.join(names)}."]
    return Translation(new, kept, notes)


def _as_in_file(moment: datetime) -> str:
    """The digest is of what the file says, and its times have whole milliseconds."""
    return str(moment.replace(microsecond=moment.microsecond // 1_000 * 1_000))


def position_of(hashed: Hash, slots: tuple[int, int]) -> tuple[float, float]:
    """A start and width that take exactly these slots: the end is half a slot from any edge."""
    start, end = slots
    return start / hashed.slots, max(end - start - 0.5, 0) / hashed.slots


def identity_of(hashed: str, usual: str, options: ImportOptions) -> Identity:
    """`usual` is the origin's name for its user id."""
    if hashed == usual:
        return Identity(usual, USER_ID, [])
    if hashed in (USER_ID, *options.id_attributes):
        return Identity(hashed, USER_ID, [f"Pass the value of {hashed!r} as the user id."])
    return Identity(usual, hashed, [f"Its unit is {hashed}: without it, a user gets no group."])


def _check_unit(settings: NewExperiment, id_attribute: str) -> None:
    """Refuses what would be decided otherwise where the user id and the unit's are two things."""
    unit = settings.unit
    advice = f"import with --id-attribute {unit}, and pass that value as the user id"
    for override in settings.overrides:
        if override.user_id.isdecimal():
            raise Invalid(
                f"it forces the id {override.user_id}, and an override would match both the user "
                f"and the {unit} of that number; take the id out of the file, or {advice}"
            )
    for test in leaves(settings.targeting):
        is_listing = parse_operator(test["op"])[1] in ("is", "in") and None not in operands(test)
        if test["attribute"] == id_attribute and not is_listing:
            raise Invalid(
                f"a condition on {id_attribute!r} could tell a visitor who has none from the user "
                f"id that stands in for it here; {advice}"
            )


def attribute_test(system: str, name: str, test: str, value: object, holds: bool) -> Condition:
    op = operator_name(system, test, holds)
    try:
        compile_imported(name, op, value, "")
    except Invalid as error:
        raise Invalid(f"the condition on {name!r}: {error.message}") from None
    return {"attribute": name, "op": op, "value": value}


def joined(word: str, parts: Iterable[Condition]) -> Condition:
    """`word` is "all" or "any". With no parts, "all" is true and "any" is false."""
    flat = [inner for part in parts for inner in part.get(word, [part])]
    settled: Condition = {"any" if word == "all" else "all": []}
    if settled in flat:
        return settled
    return flat[0] if len(flat) == 1 else {word: flat}


def as_targeting(condition: Condition, system: str, id_attribute: str) -> list[Condition]:
    if condition == {"any": []}:
        return [attribute_test(system, id_attribute, "in", [], holds=True)]
    parts: list[Condition] = condition.get("all", [condition])
    return parts
