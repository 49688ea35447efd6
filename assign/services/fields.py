"""Field types shared by every input, and the step from pydantic's errors to ours."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)

from assign.engine.times import parse_time
from assign.engine.user_ids import MAX_ID_LENGTH, text_problem, user_id_text
from assign.errors import Conflict, Invalid
from assign.services.json_input import field_path

ModelT = TypeVar("ModelT", bound=BaseModel)

KEY_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.:|~-]{0,127}$"
# A first character that no spreadsheet reads as a formula.
_LABEL = re.compile(r"\w[^\x00-\x1f\x7f]{0,127}(?<!\s)")
_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "is not a field that can be set here",
    "model_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
}


class Model(BaseModel):
    """An unknown field is refused, as a misspelt one would otherwise be lost in silence."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def validate(model: type[ModelT], data: object) -> ModelT:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise problems(error)[0] from None


def problems(error: ValidationError) -> list[Invalid]:
    found = []
    for problem in error.errors(include_url=False, include_input=False):
        message = _MESSAGES.get(problem["type"], problem["msg"]).removeprefix("Value error, ")
        message = re.sub(r"^(Input|String|List|Tuple|Dictionary) should", "must", message)
        # A step in angle brackets names a member of a union, not a field.
        steps = (step for step in problem["loc"] if not str(step).startswith("<"))
        found.append(Invalid(message.replace(" after validation", ""), field=field_path(steps)))
    return found


def refuse_repeats(values: Iterable[str], field: str) -> None:
    """`field` is a path with `{}` in place of the index."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            raise Invalid(f"{value!r} is listed twice", field=field.format(index))
        seen.add(value)


def require_revision(what: str, stored: int, changed_from: int) -> None:
    if changed_from != stored:
        raise Conflict(
            f"{what} is now at revision {stored}, not {changed_from}; "
            "read it again and redo the change",
            field="revision",
            code="stale_revision",
        )


def is_id(text: str) -> bool:
    """Of the kind that the store makes. Other text is never looked up: PostgreSQL refuses a NUL."""
    return bool(re.fullmatch("[0-9a-f]{1,64}", text))


def located(read: Callable[[Any, None], Any]) -> Callable[[Any], Any]:
    """Lets pydantic, which knows the path, name the field in an error from `read`."""

    def validator(value: Any) -> Any:
        try:
            return read(value, None)
        except Invalid as error:
            raise ValueError(error.message) from None

    return validator


def _time(value: object, field: None) -> datetime:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    return parse_time(value)


def _storable(text: str) -> str:
    if problem := text_problem(text):
        raise ValueError(problem)
    return text


def _key(text: str) -> str:
    if not re.fullmatch(KEY_PATTERN, text):
        raise ValueError(
            "must be 1 to 128 ASCII letters, digits or _ . : | ~ - and start with a letter, "
            "a digit or _"
        )
    return text


def _label(text: str) -> str:
    if not _LABEL.fullmatch(text):
        raise ValueError(
            "must be one line of 1 to 128 characters that starts with a letter, a digit or _ "
            "and does not end with a space"
        )
    return _storable(text)


def _unit(text: str) -> str:
    if not _LABEL.fullmatch(text):
        raise ValueError("must be user_id, or the name of an attribute such as account_id")
    return _storable(text)


def _whole_buckets(percent: float) -> float:
    if Decimal(str(percent)) != round(Decimal(str(percent)), 4):
        raise ValueError("must have at most 4 decimal places, as one bucket is 0.0001%")
    return percent


def _plain(number: float) -> int | float:
    return int(number) if abs(number) < 2**53 and number == int(number) else number


Key = Annotated[str, AfterValidator(_key), Field(json_schema_extra={"pattern": KEY_PATTERN})]
Label = Annotated[str, Field(min_length=1, max_length=128), AfterValidator(_label)]
Unit = Annotated[str, AfterValidator(_unit)]
Line = Annotated[str, Field(max_length=200), AfterValidator(_storable)]
Prose = Annotated[str, Field(max_length=10_000), AfterValidator(_storable)]
Salt = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Flag = Annotated[bool, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=0, le=2**53)]
Weight = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False), PlainSerializer(_plain)]
Percent = Annotated[
    float,
    Field(strict=True, ge=0, le=100),
    AfterValidator(_whole_buckets),
    PlainSerializer(_plain),
]
Time = Annotated[datetime, BeforeValidator(located(_time))]
UserId = Annotated[
    str,
    PlainValidator(located(user_id_text)),
    WithJsonSchema(
        {"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_ID_LENGTH},
        mode="validation",
    ),
]
