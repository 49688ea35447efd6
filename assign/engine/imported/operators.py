"""Conditions that mean what they meant in another system, such as `growthbook.in`.

Each has an exact opposite, such as `growthbook.not_in`, that holds wherever it does not: on an
absent attribute too.
"""

from collections.abc import Callable

from assign.engine.definition import Attributes
from assign.engine.imported import growthbook_operators, unleash_operators
from assign.errors import Invalid

_SYSTEMS = {
    "growthbook": (growthbook_operators.TESTS, growthbook_operators.reader),
    "unleash": (unleash_operators.TESTS, unleash_operators.reader),
}
IMPORTED_OPERATORS = tuple(
    f"{system}.{negation}{test}"
    for system, (tests, _) in _SYSTEMS.items()
    for test in tests
    for negation in ("", "not_")
)


def operator_name(system: str, test: str, holds: bool) -> str:
    return f"{system}.{'' if holds else 'not_'}{test}"


def parse_operator(op: str) -> tuple[str, str, bool]:
    """The reverse of `operator_name`."""
    system, _, test = op.partition(".")
    return system, test.removeprefix("not_"), not test.startswith("not_")


def attribute_reader(name: str, op: str) -> Callable[[Attributes], object]:
    return _SYSTEMS[parse_operator(op)[0]][1](name)


def compile_imported(name: str, op: str, value: object, field: str) -> Callable[[Attributes], bool]:
    system, test, holds = parse_operator(op)
    tests, reader = _SYSTEMS[system]
    try:
        passes, read = tests[test](value), reader(name)
    except Invalid as error:
        raise Invalid(f"{op} {error.message}", field=field) from None
    return lambda attributes: passes(read(attributes)) is holds
