"""From Unleash's constraints to targeting and a schedule."""

import re
from datetime import datetime, timedelta

from assign.engine.times import parse_time
from assign.errors import Invalid
from assign.services.importing.translation import Condition, attribute_test, joined
from assign.services.importing.unleash_payload import Constraint

_TEXT_TESTS = {
    "STR_STARTS_WITH": "starts_with",
    "STR_ENDS_WITH": "ends_with",
    "STR_CONTAINS": "contains",
}
_COMPARISONS = {
    f"{kind}_{name.upper()}": prefix + name
    for kind, prefix in (("NUM", ""), ("SEMVER", "version_"))
    for name in ("eq", "lt", "lte", "gt", "gte")
}
# Unleash's engine turns the whole flag off on any other spelling, where its older SDKs do not.
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?(Z|[+-]\d\d:\d\d)", re.ASCII)


def read_constraints(constraints: list[Constraint]) -> tuple[Condition, dict[str, datetime]]:
    """The condition on the context, and `start_at` and `end_at` where the time is constrained."""
    tests = [_test(each) for each in constraints if each.context_name != "currentTime"]
    bounds = [_time_bound(each) for each in constraints if each.context_name == "currentTime"]
    schedule = {
        field: tightest(times)
        for field, tightest in (("start_at", max), ("end_at", min))
        if (times := [time for name, time in bounds if name == field])
    }
    return joined("all", tests), schedule


def check_quotable(text: str, what: str, *, escaped: bool = False) -> str:
    """Unleash's engine writes these texts between quotes into a rule, which some then break."""
    if text.endswith("\\") or ('"' in text and not escaped):
        raise Invalid(f"Unleash's SDKs disagree on the quote or backslash in the {what} {text!r}")
    return text


def _test(constraint: Constraint) -> Condition:
    name, op = check_quotable(constraint.context_name, "context field"), constraint.operator
    holds, values = not constraint.inverted, constraint.values or []
    for value in values:
        check_quotable(value, "value", escaped=True)
    if op in ("IN", "NOT_IN"):  # These two heed case whatever the constraint says.
        return attribute_test("unleash", name, "in", values, holds == (op == "IN"))
    if op in _TEXT_TESTS:
        if not values:
            raise Invalid(f"the condition on {name!r}: {op} has no values")
        test = _TEXT_TESTS[op] + ("_any_case" if constraint.case_insensitive else "")
        return attribute_test("unleash", name, test, values, holds)
    if op not in _COMPARISONS:
        raise Invalid(f"the condition on {name!r}: the operator {op} is not supported")
    if op.startswith("NUM") and not _NUMBER.fullmatch(constraint.value or ""):
        raise Invalid(f"the condition on {name!r}: {constraint.value!r} is not a plain number")
    return attribute_test("unleash", name, _COMPARISONS[op], constraint.value, holds)


def _time_bound(constraint: Constraint) -> tuple[str, datetime]:
    op, value = constraint.operator, constraint.value or ""
    if op not in ("DATE_AFTER", "DATE_BEFORE") or not _TIME.fullmatch(value):
        raise Invalid("a constraint on currentTime needs DATE_AFTER or DATE_BEFORE and a full time")
    starts = (op == "DATE_AFTER") != constraint.inverted
    # A schedule's edge belongs to the later side, and the instant of DATE_AFTER to the earlier.
    edge = parse_time(value, "currentTime") + timedelta(microseconds=op == "DATE_AFTER")
    return "start_at" if starts else "end_at", edge
