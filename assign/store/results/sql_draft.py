"""Writes SQL once, for SQLGlot to put into a dialect. Users' text never meets its parser."""

import re
from collections.abc import Sequence
from functools import lru_cache

import sqlglot
from sqlglot import exp

from assign.engine.targeting import Condition
from assign.engine.values import as_number, as_text
from assign.store.results.dialects import Dialect

_SIGNS = {"eq": "=", "ne": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_LARGEST = 1e308
_PLACEHOLDER = re.compile(r"\bpiece_\d+")


class Draft:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._placeholders: dict[str, str] = {}

    def native(self, sql: str) -> str:
        """Stands for SQL that is already in the dialect."""
        return self._placeholder(f"({sql})")

    def texts(self, *texts: str) -> str:
        return self._placeholder(self.dialect.quote(*texts))

    def finish(self, sql: str, *, pretty: bool = False) -> str:
        natives = {name: native for native, name in self._placeholders.items()}
        return _PLACEHOLDER.sub(lambda m: natives[m[0]], _put_into(self.dialect.name, sql, pretty))

    def meets(self, filters: Sequence[Condition], joiner: str = " AND ") -> str:
        """Whether the event `e` does, by the rules of targeting. NULL counts as false."""
        return f"({joiner.join(map(self._condition, filters))})"

    def _placeholder(self, native: str) -> str:
        return self._placeholders.setdefault(native, f"piece_{len(self._placeholders)}")

    def _condition(self, condition: Condition) -> str:
        if "attribute" in condition:
            return self.native(self._test(condition))
        if "all" in condition:
            return self.meets(condition["all"])
        return self.meets(condition["any"], " OR ")

    def _test(self, test: Condition) -> str:
        dialect, op, operand = self.dialect, test["op"], test.get("value")
        at, is_value = ("e.attributes", [test["attribute"]]), test["attribute"] == "value"
        text = dialect.number_text("e.value") if is_value else dialect.text(*at)
        if op in ("exists", "not_exists"):
            has = "e.value IS NOT NULL" if is_value else dialect.has(*at)
            return has if op == "exists" else f"NOT ({has})"
        if op in _SIGNS:
            number = min(max(as_number(operand) or 0, -_LARGEST), _LARGEST)
            return f"{'e.value' if is_value else dialect.number(text)} {_SIGNS[op]} {number!r}"
        if op in ("in", "not_in"):
            texts, negation = _spellings(operand or ()), "NOT " * (op == "not_in")
            plain = f"{text} {negation}IN ({dialect.quote(*texts)})"
            if is_value:
                return f"e.value IS NOT NULL AND {plain}"
            listed = negation + dialect.list_has(*at, texts + _with_fractions(texts))
            return f"CASE WHEN {dialect.is_list(*at)} THEN {listed} ELSE {plain} END"
        if op == "ends_with":
            return dialect.ends_with(text, str(operand))
        position = exp.StrPosition(this=exp.Var(this=text), substr=exp.Literal.string(operand))
        return f"{position.sql(dialect.name)} {'= 1' if op == 'starts_with' else '> 0'}"


@lru_cache(256)
def _put_into(dialect: str, sql: str, pretty: bool) -> str:
    """Experiments with metrics of the same kinds differ only in what the placeholders stand for."""
    return sqlglot.transpile(sql, write=dialect, pretty=pretty)[0]


def _spellings(members: Sequence[object]) -> list[str]:
    truths = [str(each) for each in members if isinstance(each, bool)]
    return sorted({*(as_text(each) or "" for each in members), *truths, *map(str.upper, truths)})


def _with_fractions(texts: list[str]) -> list[str]:
    """A list's items are compared as JSON spells them, where 3 may be 3.0."""
    return [f"{text}.0" for text in texts if isinstance(as_number(text), int)]
