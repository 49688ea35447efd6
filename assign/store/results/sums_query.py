"""The one query behind results: from exposures and events to sums that add over units.

It is a list of named steps, which read these three. The store has them, and `warehouse_steps`
makes them from the tables that docs/results.md describes. Times are microseconds.

| `phase_exposures` | first exposures up to this phase: unit_id, phase, group_key, time, segments |
| `kept_events` | each event once, with the columns of the store's table |
| `links` | for a unit other than the user, where else it was seen: user_id, unit_id, time |

It must say what `audit.events.attribution` says, and a test holds the two together.
"""

from collections.abc import Collection, Iterable, Iterator

from assign.audit.events.attribution import linking_name
from assign.audit.events.event import DAY_MICROSECONDS, MICROSECONDS
from assign.engine.units import USER_ID
from assign.stats.sums import Sums
from assign.store.ingest.exposures import holdout_key
from assign.store.results.dialects import DIALECTS
from assign.store.results.sql_draft import Draft
from assign.store.results.sums_question import (
    AFTER_END,
    MAX_SEGMENT_VALUES,
    NO_VALUE,
    OTHER_VALUES,
    SEVERAL_GROUPS,
    VALUE_LIMIT,
    Measured,
    Part,
    Question,
)

CUPED_DAYS = 14

Steps = dict[str, str]

_FOR_EVER = 2**62
_SUMS = Sums._fields[1:]


class SumsQuery:
    def __init__(self, question: Question, dialect: str) -> None:
        self.question = question
        self.draft = Draft(DIALECTS[dialect])
        self.is_linked = question.unit != USER_ID
        self.names = self.draft.texts(*question.events)
        self.own_name = self.draft.texts(question.name)
        self._segments = [f"segment_{n}" for n in range(len(question.segments))]
        self.unit_columns = ["unit_id", "group_key", "since", "met", *self._segments]
        self._parts: list[Part] = []
        for part in (part for metric in question.metrics for part in metric.parts):
            if repr(part) not in map(repr, self._parts):  # `==` would take `true` for 1.
                self._parts.append(part)
        self._waits = sorted({part.wait for part in self._parts} - {0})
        clock = f"{self.draft.dialect.now} * {MICROSECONDS}"
        self._now = self.draft.native(clock if question.now is None else str(question.now))
        self._until = _least(self._now, question.end) if question.end else self._now

    def whole(self, sources: Steps, *, pretty: bool = False) -> str:
        steps = ", ".join(f"{name} AS ({sql})" for name, sql in (sources | self.steps()).items())
        return self.draft.finish(f"WITH {steps} {self.answer()}", pretty=pretty)

    def steps(self, *, some_units: str = "") -> Steps:
        """Only `numbers` reads events by user, and `some_units` narrows it to a slice of them."""
        steps = self._linking() if self.is_linked else {}
        if self.question.active:
            steps["phase_exposures"] = self._active(self.question.active[1])
        steps |= {"units": self._units(), "numbers": self._numbers(some_units)}
        for n, part in enumerate(self._parts):
            if part.cap_percentile:
                steps[f"cap_{n}"] = self._percentile(n, part, part.cap_percentile)
        for name in self._segments:
            steps[f"common_{name}"] = f"""
                SELECT u.{name} AS common FROM units AS u GROUP BY u.{name}
                ORDER BY COUNT(*) DESC, u.{name} LIMIT {MAX_SEGMENT_VALUES}
            """
        return steps | {"cells": self._cells(), "cuts": self._cuts()}

    def warehouse_steps(self, linking: Collection[str]) -> Steps:
        """Its tables may repeat rows. `linking` are the experiments that have the same unit."""
        question, draft = self.question, self.draft
        time = draft.native(draft.dialect.microseconds("r.time"))
        user, unit = "CAST(r.user_id AS TEXT)", "CAST(r.unit_id AS TEXT)"
        experiment, group = (
            f"COALESCE(CAST(r.{name} AS TEXT), '')" for name in ("experiment", '"group"')
        )
        exposures, is_own = "exposures", f"r.experiment = {self.own_name}"
        phase, reaches = "r.phase", f"AND {experiment} IN ('', {self.own_name})"
        if question.is_holdout:
            key = draft.texts(holdout_key(question.name))
            exposures, is_own, phase, reaches = "holdout_members", f"r.holdout = {key}", "1", ""
        is_sound = f"ABS(r.value) BETWEEN {1 / VALUE_LIMIT} AND {VALUE_LIMIT}"
        steps = {
            "phase_exposures": f"""
                SELECT n.unit_id, n.phase, n.group_key, n.time, n.segments FROM (
                    SELECT {unit if self.is_linked else user} AS unit_id, {group} AS group_key,
                        {time} AS time, {"r.segments" if question.segments else "NULL"} AS segments,
                        {phase} AS phase, ROW_NUMBER() OVER (
                            PARTITION BY r.{"unit_id" if self.is_linked else "user_id"}, r."group"
                                {"" if question.is_holdout else ", r.phase"}
                            ORDER BY r.time {", r.segments IS NULL" if question.segments else ""}
                        ) AS place
                    FROM {exposures} AS r WHERE {is_own} AND {phase} IN ({question.phases})
                ) AS n WHERE n.place = 1 AND n.unit_id <> ''
            """,
            "kept_events": f"""
                SELECT n.user_id, n.name, n.experiment, n.group_key, n.time, n.value, n.attributes,
                    CAST(NULL AS TEXT) AS only_in {", FALSE AS is_extra" * question.is_holdout}
                FROM (
                    SELECT {user} AS user_id, r.name AS name, {experiment} AS experiment,
                        {group} AS group_key, {time} AS time, r.attributes AS attributes,
                        CASE WHEN {is_sound} THEN CAST(r.value AS DOUBLE)
                            WHEN ABS(r.value) > 1 THEN SIGN(r.value) * {VALUE_LIMIT}
                            WHEN r.value IS NOT NULL THEN CAST(0 AS DOUBLE) END AS value,
                        ROW_NUMBER() OVER (
                            PARTITION BY r.name, r.id
                            ORDER BY {experiment} <> '', r.time, r.value NULLS LAST,
                                LENGTH(CAST(r.attributes AS TEXT)) DESC NULLS LAST, {group}
                        ) AS place, r.id IS NULL AS has_no_id
                    FROM events AS r WHERE r.name IN ({self.names}) {reaches}
                ) AS n WHERE n.place = 1 OR n.has_no_id
            """,
        }
        if self.is_linked:
            seen = f"SELECT {user} AS user_id, {unit} AS unit_id, {time} AS time"
            members = f"UNION ALL {seen} FROM {exposures} AS r WHERE {is_own}"
            steps["links"] = f"""
                {seen} FROM exposures AS r WHERE r.experiment IN ({draft.texts(*linking)})
                {members if question.is_holdout else ""}
                UNION ALL SELECT {user} AS user_id, {self._own_unit("r")} AS unit_id, {time} AS time
                FROM events AS r
            """
        return steps

    def _own_unit(self, table: str) -> str:
        """A key with the whole name comes first, and then the path that its dots spell."""
        unit, dialect = self.question.unit, self.draft.dialect
        paths = [[unit], unit.split(".")] if "." in unit else [[unit]]
        texts = (self.draft.native(dialect.text(f"{table}.attributes", keys)) for keys in paths)
        return f"COALESCE({', '.join(texts)}, '')"

    def _linking(self) -> Steps:
        """An event's unit is its own, or else the one that its user was last seen with."""
        in_order = "OVER (PARTITION BY s.user_id ORDER BY s.time, s.unit_id)"
        names: tuple[str, ...] = (
            "name",
            "experiment",
            "group_key",
            "time",
            "value",
            "attributes",
            "only_in",
        )
        names += ("is_extra",) * self.question.is_holdout
        columns = ", ".join(f"e.{name} AS {name}" for name in names)
        return {
            "marked_events": f"""
                SELECT e.user_id AS user_id, {self._own_unit("e")} AS unit_id, {columns}
                FROM kept_events AS e WHERE e.name IN ({self.names})
            """,
            "moves": f"""
                SELECT m.user_id, m.unit_id, m.time FROM (
                    SELECT s.user_id, s.unit_id, s.time, LAG(s.unit_id, 1, '') {in_order} AS earlier
                    FROM (
                        SELECT user_id, unit_id, time FROM links
                        UNION ALL SELECT user_id, unit_id, time FROM marked_events AS e
                        WHERE {self._may_reach(linking_name(self.question.unit))}
                    ) AS s WHERE s.unit_id <> ''
                ) AS m WHERE m.unit_id <> m.earlier
            """,
            "stays": f"""
                SELECT s.user_id, s.unit_id, {_whole_second("s.time")} AS since,
                    LEAD({_whole_second("s.time")}, 1, CAST({_FOR_EVER} AS BIGINT)) {in_order}
                        AS until
                FROM moves AS s
            """,
            "unit_events": f"""
                SELECT e.unit_id AS unit_id, {columns} FROM marked_events AS e WHERE e.unit_id <> ''
                UNION ALL SELECT s.unit_id AS unit_id, {columns}
                FROM marked_events AS e JOIN stays AS s ON s.user_id = e.user_id
                WHERE e.unit_id = '' AND e.time >= s.since AND e.time < s.until
            """,
        }

    @property
    def _events(self) -> tuple[str, str]:
        return ("unit_events", "unit_id") if self.is_linked else ("kept_events", "user_id")

    def _active(self, since: int) -> str:
        events, unit = self._events
        return f"""
            SELECT {unit} AS unit_id, 1 AS phase, 'all' AS group_key, MIN(time) AS time
            FROM {events} WHERE time >= {since} GROUP BY {unit}
        """

    def _units(self) -> str:
        """`since` is a unit's first exposure in the phase, and `met` its first in any."""
        draft, phase, end = self.draft, self.question.phase, self.question.end
        own = f"x.phase = {phase}"
        in_time = f"FILTER (WHERE {own} AND x.time < {end or _FOR_EVER})"
        values = (
            draft.native(draft.dialect.text("x.segments", [name]))
            for name in self.question.segments
        )
        segments = (
            f"COALESCE(NULLIF(MIN({value}) {in_time}, ''), '{NO_VALUE}') AS {name}"
            for name, value in zip(self._segments, values, strict=True)
        )
        return f"""
            SELECT x.unit_id AS unit_id, {_whole_second("MIN(x.time)")} AS met,
                {_whole_second(f"MIN(x.time) FILTER (WHERE {own})")} AS since,
                CASE WHEN COUNT(1) {in_time} = 1 THEN MIN(x.group_key) {in_time}
                    WHEN COUNT(1) {in_time} = 0 THEN '{AFTER_END}' ELSE '{SEVERAL_GROUPS}' END
                    AS group_key {_more(segments)}
            FROM phase_exposures AS x GROUP BY x.unit_id HAVING MAX(x.phase) = {phase}
        """

    def _numbers(self, some_units: str) -> str:
        """Each part's `y` from the unit's exposure on, and its `x` from the days before.

        `x` must not depend on the unit's group. So it is from before any phase, and takes an
        event whatever group that names.
        """
        columns = []
        gaps = [f"(e.time < {since} OR e.time >= {until})" for since, until in self.question.gaps]
        # No event names a holdout's sides.
        is_own = "(e.experiment = '' OR e.group_key = '' OR e.group_key = u.group_key)"
        counts = gaps if self.question.is_holdout else [*gaps, is_own]
        before = ["e.time < u.met", f"e.time >= u.met - {CUPED_DAYS * DAY_MICROSECONDS}"]
        for n, part in enumerate(self._parts):
            during = [f"e.time >= u.since + {part.delay}" if part.delay else "e.time >= u.since"]
            during += [f"e.time < u.since + {part.wait}"] if part.window else []
            columns.append(f"{self._number(part, during + counts)} AS y{n}")
            columns.append(f"{self._number(part, before)} AS x{n}")
        events, unit = self._events
        ending = f"AND e.time < {self.question.end}" if self.question.end else ""
        return f"""
            SELECT {", ".join(f"u.{name} AS {name}" for name in self.unit_columns[1:])}
                {_more(columns)}
            FROM units AS u LEFT JOIN {events} AS e
                ON e.{unit} = u.unit_id AND e.name IN ({self.names}) {ending}
            {f"WHERE {some_units}" if some_units else ""}
            GROUP BY {", ".join(f"u.{name}" for name in self.unit_columns)}
        """

    def _number(self, part: Part, period: list[str]) -> str:
        conditions = [f"e.name = {self.draft.texts(part.event)}", *period]
        # No event names a holdout, whose members' events count wherever they were sent.
        is_own = f"e.experiment IN ('', {self.own_name})"
        conditions.append("NOT e.is_extra" if self.question.is_holdout else is_own)
        conditions.append(self._may_reach(self.question.name))
        conditions += [self.draft.meets(part.filters)] if part.filters else []
        matching = f"FILTER (WHERE {' AND '.join(conditions)})"
        number = {
            "conversion": f"CASE WHEN COUNT(1) {matching} > 0 THEN 1 ELSE 0 END",
            "count": f"COUNT(1) {matching}",
            "sum": f"COALESCE(SUM(e.value) {matching}, 0)",
        }
        return f"CAST({number[part.measure]} AS DOUBLE)"

    def _may_reach(self, name: str) -> str:
        listed = self.draft.texts(f",{name},")
        return f"(e.only_in IS NULL OR STR_POSITION(e.only_in, {listed}) > 0)"

    def _is_closed(self, wait: int) -> str:
        return f"n.since + {wait} <= {self._until}"

    def _percentile(self, n: int, part: Part, percentile: float) -> str:
        """Between the two nearest ranks, as NumPy and PERCENTILE_CONT have it."""
        is_closed = f"AND {self._is_closed(part.wait)}" if part.wait else ""
        return f"""
            SELECT MIN(r.y) + (MAX(r.y) - MIN(r.y)) * MAX(r.short) AS cap FROM (
                SELECT n.y{n} AS y, CAST(COUNT(*) OVER () - 1 AS DOUBLE) * {percentile / 100!r}
                    + 1 - ROW_NUMBER() OVER (ORDER BY n.y{n}) AS short
                FROM numbers AS n
                WHERE n.y{n} <> 0 AND n.group_key <> '{SEVERAL_GROUPS}' {is_closed}
            ) AS r WHERE ABS(r.short) < 1
        """

    def _aggregates(self, metric: Measured) -> dict[str, tuple[str, str]]:
        """For each of its figures, a column's name and how a cell finds it from the units `n`."""
        places = [list(map(repr, self._parts)).index(repr(part)) for part in metric.parts]
        named = (f"{letter}{n}" for n in places for letter in "yx")
        own = dict(zip("yxdw", named, strict=False))
        y = own["y"]
        found = {
            "largest": (f"largest_{y}", f"MAX(ABS(n.{y}))"),
            "nonzero": (f"nonzero_{y}", f"COUNT(1) FILTER (WHERE n.{y} <> 0)"),
        }
        for field in _SUMS[1:]:
            if set(field) <= own.keys():
                factors = sorted(own[letter] for letter in field)
                product = " * ".join(f"n.{each}" for each in factors)
                found[field] = f"sum_{'_'.join(factors)}", f"SUM({product})"
        return found

    def _columns(self) -> dict[str, str]:
        """Metrics that have a part in common share its columns."""
        pairs = (self._aggregates(metric).values() for metric in self.question.metrics)
        return {"size": "COUNT(*)"} | {name: sql for own in pairs for name, sql in own}

    def _cells(self) -> str:
        """All metrics in one pass. `closed` counts the waits that a unit has behind it."""
        closed = " + ".join(
            f"CASE WHEN {self._is_closed(w)} THEN 1 ELSE 0 END" for w in self._waits
        )
        columns = [
            f"n.since - n.since % {DAY_MICROSECONDS} AS day_start",
            f"{closed or 0} AS closed",
        ]
        columns += [
            f"CASE WHEN n.{name} = '{NO_VALUE}' OR n.{name} IN (SELECT common FROM common_{name}) "
            f"THEN n.{name} ELSE '{OTHER_VALUES}' END AS {name}"
            for name in self._segments
        ]
        caps = ""
        for n, part in enumerate(self._parts):
            cap = f"cap_{n}.cap" if part.cap_percentile else part.cap_value
            caps += f" CROSS JOIN cap_{n}" if part.cap_percentile else ""
            for name in (f"y{n}", f"x{n}"):
                columns.append(f"{_least(f'n.{name}', cap) if cap else f'n.{name}'} AS {name}")
        keys = ", ".join(
            f"n.{key}" for key in ("group_key", "day_start", "closed", *self._segments)
        )
        return f"""
            SELECT {keys} {_more(f"{sql} AS {name}" for name, sql in self._columns().items())}
            FROM (SELECT n.group_key AS group_key {_more(columns)} FROM numbers AS n {caps}) AS n
            GROUP BY {keys}
        """

    def _cuts(self) -> str:
        """The cells added up by day, and again by each segment's values."""
        names = [self.draft.texts(name) for name in ("", *self.question.segments)]
        cuts = _table(f"{n} AS cut, {name} AS label" for n, name in enumerate(names))
        values = "".join(f"WHEN {n + 1} THEN c.{name} " for n, name in enumerate(self._segments))
        day = "CASE WHEN k.cut = 0 THEN c.day_start ELSE 0 END"
        value = f"CASE k.cut WHEN 0 THEN '' {values} ELSE '' END"
        sums = (
            f"{'MAX' if name.startswith('largest') else 'SUM'}(c.{name}) AS {name}"
            for name in self._columns()
        )
        return f"""
            SELECT c.group_key AS group_key, c.closed AS closed, k.label AS label,
                {day} AS cut_day, {value} AS cut_value {_more(sums)}
            FROM cells AS c CROSS JOIN ({cuts}) AS k GROUP BY 1, 2, 3, 4, 5
        """

    def answer(self) -> str:
        """A row for each metric. Its columns are those of `Row`."""
        metrics, texts = self.question.metrics, self.draft.texts
        listed = _table(
            f"{n} AS place, {texts(each.key)} AS metric_key, {texts(each.definition)} AS digest, "
            f"{sum(wait <= max(part.wait for part in each.parts) for wait in self._waits)} AS waits"
            for n, each in enumerate(metrics)
        )
        aggregates = [self._aggregates(metric) for metric in metrics]

        def figure(field: str) -> Iterator[str]:
            for n, own in enumerate(aggregates):
                if field in own:
                    yield f"WHEN m.place = {n} THEN CAST(c.{own[field][0]} AS DOUBLE)"

        def closed(field: str) -> str:
            zero = "CAST(0 AS DOUBLE)"
            cases = " ".join(figure(field))
            own = f"CASE WHEN c.closed < m.waits THEN {zero} {cases} ELSE {zero} END"
            return own if cases else zero

        def size(sign: str) -> str:
            return f"CAST(SUM(CASE WHEN c.closed {sign} m.waits THEN c.size ELSE 0 END) AS BIGINT)"

        return f"""
            SELECT {self.own_name} AS experiment, {self.question.phase} AS phase,
                {_in_units(self._now, MICROSECONDS)} AS as_of,
                {_in_units(self._until, MICROSECONDS)} AS counted_until,
                m.metric_key AS metric, m.digest AS definition, c.group_key AS "group",
                {_in_units("c.cut_day", DAY_MICROSECONDS)} AS day, c.label AS segment,
                c.cut_value AS segment_value, COUNT(*) OVER () AS row_count,
                {size("<")} AS open_windows, MAX({closed("largest")}) AS largest,
                {size(">=")} AS units, CAST(SUM({closed("nonzero")}) AS BIGINT) AS nonzero
                {_more(f"SUM({closed(field)}) AS {field}" for field in _SUMS[1:])}
            FROM cuts AS c CROSS JOIN ({listed}) AS m
            GROUP BY m.metric_key, m.digest, c.group_key, c.cut_day, c.label, c.cut_value
            ORDER BY m.metric_key, c.label, c.cut_value, c.cut_day, c.group_key
        """


def _more(columns: Iterable[str]) -> str:
    return "".join(f", {column}" for column in columns)


def _table(rows: Iterable[str]) -> str:
    return " UNION ALL ".join(f"SELECT {row}" for row in rows)


def _least(number: str, limit: object) -> str:
    """A limit of NULL is none, on which databases' own LEAST differ."""
    return f"CASE WHEN {number} > {limit} THEN {limit} ELSE {number} END"


def _whole_second(time: str) -> str:
    return f"({time} - {time} % {MICROSECONDS})"


def _in_units(time: str, length: int) -> str:
    """Exact, though some databases round a cast and others cut it off."""
    return f"CAST(({time} - {time} % {length}) / {length} AS BIGINT)"
