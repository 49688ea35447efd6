"""The few things in the sums query that SQLGlot cannot carry from one database to another.

Each method takes SQL that is already in the dialect, and gives the same. `keys` lead into a JSON
object. Tests run the query on every dialect that is listed here.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence

from sqlglot import exp

Keys = Sequence[str]

# As targeting reads a number, but with an exponent that no database overflows on.
_NUMBER = r"^[+-]?([0-9]{1,300}([.][0-9]*)?|[.][0-9]+)([eE][+-]?[0-9]{1,3})?$"


class Dialect(ABC):
    name: str
    now: str
    """In whole seconds since 1970."""

    def quote(self, *texts: str) -> str:
        return ", ".join(exp.Literal.string(text).sql(self.name) for text in texts)

    @abstractmethod
    def microseconds(self, time: str) -> str: ...

    @abstractmethod
    def has(self, document: str, keys: Keys) -> str:
        """Whether it is there, and not null. Never NULL."""

    @abstractmethod
    def text(self, document: str, keys: Keys) -> str:
        """Of a string, a number or a boolean, as targeting spells it. Otherwise NULL."""

    @abstractmethod
    def is_list(self, document: str, keys: Keys) -> str: ...

    @abstractmethod
    def list_has(self, document: str, keys: Keys, texts: Sequence[str]) -> str:
        """Of what is known to be a list."""

    @abstractmethod
    def number(self, text: str) -> str:
        """NULL if the text is not one."""

    def number_text(self, number: str) -> str:
        return f"REGEXP_REPLACE(CAST({number} AS TEXT), '[.]0+$', '')"

    def ends_with(self, text: str, end: str) -> str:
        return f"RIGHT({text}, LENGTH({self.quote(end)})) = {self.quote(end)}"


class _DuckDb(Dialect):
    name = "duckdb"
    now = "EPOCH_US(CURRENT_TIMESTAMP) // 1000000"

    def _call(self, function: str, document: str, keys: Keys) -> str:
        pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
        return f"{function}({document}, {self.quote(pointer)})"

    def microseconds(self, time: str) -> str:
        return f"EPOCH_US({time})"

    def has(self, document: str, keys: Keys) -> str:
        return f"COALESCE({self._call('JSON_TYPE', document, keys)}, 'NULL') <> 'NULL'"

    def text(self, document: str, keys: Keys) -> str:
        kind, raw = (self._call(each, document, keys) for each in ("JSON_TYPE", "JSON_VALUE"))
        text = f"JSON_EXTRACT_STRING({raw}, '$')"
        return f"CASE {kind} WHEN 'DOUBLE' THEN {self.number_text(text)} ELSE {text} END"

    def is_list(self, document: str, keys: Keys) -> str:
        return f"{self._call('JSON_TYPE', document, keys)} = 'ARRAY'"

    def list_has(self, document: str, keys: Keys, texts: Sequence[str]) -> str:
        items = f"JSON_EXTRACT_STRING({self._call('JSON_EXTRACT', document, keys)}, '$[*]')"
        return f"LIST_HAS_ANY({items}, [{self.quote(*texts)}])"

    def number(self, text: str) -> str:
        return f"TRY_CAST(REGEXP_EXTRACT({text}, '{_NUMBER}') AS DOUBLE)"


class _Postgres(Dialect):
    name = "postgres"
    now = "CAST(FLOOR(EXTRACT(EPOCH FROM CURRENT_TIMESTAMP)) AS BIGINT)"

    def _at(self, document: str, keys: Keys) -> str:
        return f"JSONB_EXTRACT_PATH(CAST({document} AS JSONB), {self.quote(*keys)})"

    def microseconds(self, time: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {time}) * 1000000 AS BIGINT)"

    def has(self, document: str, keys: Keys) -> str:
        return f"COALESCE(JSONB_TYPEOF({self._at(document, keys)}), 'null') <> 'null'"

    def text(self, document: str, keys: Keys) -> str:
        found = self._at(document, keys)
        text = f"{found} #>> '{{}}'"
        return (
            f"CASE JSONB_TYPEOF({found}) WHEN 'array' THEN NULL WHEN 'object' THEN NULL "
            f"WHEN 'number' THEN {self.number_text(text)} ELSE {text} END"
        )

    def is_list(self, document: str, keys: Keys) -> str:
        return f"JSONB_TYPEOF({self._at(document, keys)}) = 'array'"

    def list_has(self, document: str, keys: Keys, texts: Sequence[str]) -> str:
        items = f"JSONB_ARRAY_ELEMENTS_TEXT({self._at(document, keys)}) AS items (item)"
        return f"EXISTS (SELECT 1 FROM {items} WHERE item IN ({self.quote(*texts)}))"

    def number(self, text: str) -> str:
        # Its regular expressions count repeats only up to 255.
        pattern = _NUMBER.replace("300", "255")
        return f"CASE WHEN {text} ~ '{pattern}' THEN CAST({text} AS NUMERIC) END"


class _ClickHouse(Dialect):
    name = "clickhouse"
    now = "toInt64(now())"

    def _at(self, document: str, keys: Keys) -> str:
        return f"ifNull({document}, ''), {self.quote(*keys)}"

    def microseconds(self, time: str) -> str:
        return f"toUnixTimestamp64Micro(toDateTime64({time}, 6, 'UTC'))"

    def has(self, document: str, keys: Keys) -> str:
        return f"JSONType({self._at(document, keys)}) <> 'Null'"

    def text(self, document: str, keys: Keys) -> str:
        at = self._at(document, keys)
        return (
            f"CASE WHEN JSONType({at}) = 'String' THEN JSONExtractString({at}) "
            f"WHEN JSONType({at}) NOT IN ('Null', 'Array', 'Object') "
            f"THEN {self.number_text(f'JSONExtractRaw({at})')} END"
        )

    def is_list(self, document: str, keys: Keys) -> str:
        return f"JSONType({self._at(document, keys)}) = 'Array'"

    def list_has(self, document: str, keys: Keys, texts: Sequence[str]) -> str:
        items = f"JSONExtract({self._at(document, keys)}, 'Array(Nullable(String))')"
        return f"hasAny({items}, [{self.quote(*texts)}])"

    def number(self, text: str) -> str:
        return f"CASE WHEN match({text}, '{_NUMBER}') THEN toFloat64OrNull({text}) END"

    def number_text(self, number: str) -> str:
        return f"replaceRegexpOne(toString({number}), '[.]0+$', '')"


class _Sqlite(Dialect):
    name = "sqlite"
    now = "CAST(STRFTIME('%s', 'now') AS INTEGER)"

    def _at(self, document: str, keys: Keys) -> str:
        path = "$" + "".join(f".{json.dumps(key, ensure_ascii=False)}" for key in keys)
        if any('"' in key for key in keys):  # Older versions end a key at a quote, even if escaped.
            for old, new in ((r"\\", r"\u005c"), (r"\"", r"\u0022")):
                document, path = f"REPLACE({document}, '{old}', '{new}')", path.replace(old, new)
        return f"{document}, {self.quote(path)}"

    def microseconds(self, time: str) -> str:
        """Its own reading would round a fraction to milliseconds."""
        rest = f"SUBSTR({time}, 20)"
        whole = f"STRFTIME('%s', SUBSTR({time}, 1, 19) || LTRIM({rest}, '.0123456789'))"
        fraction = f"CASE WHEN {rest} LIKE '.%' THEN CAST({rest} AS REAL) ELSE 0 END"
        return f"{whole} * 1000000 + CAST(ROUND({fraction} * 1000000) AS INTEGER)"

    def has(self, document: str, keys: Keys) -> str:
        return f"JSON_EXTRACT({self._at(document, keys)}) IS NOT NULL"

    def text(self, document: str, keys: Keys) -> str:
        found = f"JSON_EXTRACT({self._at(document, keys)})"
        return (
            f"CASE JSON_TYPE({self._at(document, keys)}) WHEN 'text' THEN {found} "
            f"WHEN 'integer' THEN CAST({found} AS TEXT) WHEN 'real' THEN {self.number_text(found)} "
            "WHEN 'true' THEN 'true' WHEN 'false' THEN 'false' END"
        )

    def is_list(self, document: str, keys: Keys) -> str:
        return f"JSON_TYPE({self._at(document, keys)}) = 'array'"

    def list_has(self, document: str, keys: Keys, texts: Sequence[str]) -> str:
        item = "CASE WHEN type IN ('true', 'false') THEN type ELSE CAST(atom AS TEXT) END"
        items = f"JSON_EACH({self._at(document, keys)})"
        return f"EXISTS (SELECT 1 FROM {items} WHERE {item} IN ({self.quote(*texts)}))"

    def number(self, text: str) -> str:
        """The comparison turns the text into a number only if all of it is one."""
        is_number = "CAST(t AS NUMERIC) = t AND t = TRIM(t)"
        return f"(SELECT CAST(t AS NUMERIC) FROM (SELECT {text} AS t) WHERE {is_number})"

    def number_text(self, number: str) -> str:
        whole = f"CAST({number} AS INTEGER)"
        return f"CAST(CASE WHEN {number} = {whole} THEN {whole} ELSE {number} END AS TEXT)"

    def ends_with(self, text: str, end: str) -> str:
        return f"SUBSTR({text}, -{len(end)}) = {self.quote(end)}"


DIALECTS = {each.name: each for each in (_ClickHouse(), _DuckDb(), _Postgres(), _Sqlite())}
