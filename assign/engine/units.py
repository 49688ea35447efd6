"""What an experiment randomises: the user, or what an attribute names, such as an account."""

from assign.engine.definition import Attributes, Definition
from assign.engine.user_ids import MAX_ID_LENGTH, user_id_text
from assign.engine.values import attribute_at
from assign.errors import Invalid

USER_ID = "user_id"
"""The default unit."""


def unit_name(definition: Definition) -> str:
    return definition.get("unit", USER_ID)


def unit_of(unit: str, user_id: str, attributes: Attributes | None) -> str | None:
    """The id that is hashed and counted. None if the attribute is absent, or is no valid id."""
    if unit == USER_ID:
        return user_id
    if not attributes:
        return None
    value = attributes.get(unit)
    # Neither NUL nor a surrogate is printable, so the usual id needs no further check.
    if type(value) is str and 0 < len(value) <= MAX_ID_LENGTH and value.isprintable():
        return value
    try:
        return user_id_text(attribute_at(unit, attributes))
    except Invalid:
        return None
