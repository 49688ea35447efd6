"""A draw's report as an Excel workbook, in which text stays text."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from assign.engine.times import format_time
from assign.services.reviews import reports
from assign.services.reviews.reports import Report
from assign.services.samples.draws import get_manifest
from assign.store.database import Database

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

_SHARES = ("rate", "difference", "least", "most")
_WIDE_COLUMNS = ("note", "ruling_note", "value")
_WIDE, _NARROWEST, _WIDEST = 70, 10, 40


def report_workbook(database: Database, reader: str, draw_id: str) -> bytes:
    from xlsxwriter import Workbook  # Slow to import, and seldom needed.

    report = reports.read_report(database, draw_id)
    rate_columns, [rates] = reports.rate_table(report)
    verdict_columns, [verdicts] = reports.verdict_table(database, reader, draw_id)
    assert report.results
    groups = [{"group": key} | dict(each) for key, each in report.results.groups.items()]
    facts = ({"fact": name, "value": value} for name, value in _facts(database, report))
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        _add_sheet(book, "Rates", rate_columns, rates)
        _add_sheet(book, "Verdicts", verdict_columns, verdicts)
        _add_sheet(book, "Groups", ("group", *reports.GroupCoverage.model_fields), groups)
        _add_sheet(book, "Draw", ("fact", "value"), facts)
    return file.getvalue()


def _facts(database: Database, report: Report) -> Iterator[tuple[str, object]]:
    review, done = report.review, report.progress
    manifest = get_manifest(database, review.draw_id)
    for name, value in review.model_dump(mode="json").items():
        yield name, "\n".join(value) if isinstance(value, list) else value
    yield "first_day", manifest.first and manifest.first.isoformat()
    yield "last_day", manifest.last and manifest.last.isoformat()
    yield "phases", ", ".join(map(str, manifest.phases or ()))
    yield "checksum", manifest.checksum
    yield "verdicts_given", done.verdicts
    yield "verdicts_missing", done.verdicts_wanted - done.verdicts
    if report.results and (agreed := report.results.agreement):
        yield "agreement", agreed.observed
        yield "krippendorffs_alpha", agreed.alpha
    for look in report.looks:
        yield "could_see_groups", f"{look.actor} opened {look.opened} at {format_time(look.time)}"


def _add_sheet(
    book: Any, name: str, columns: Sequence[str], rows: Iterable[dict[str, Any]]
) -> None:
    sheet, table = book.add_worksheet(name), list(rows)
    # With the format "@", text stays text even after someone edits its cell.
    text = book.add_format({"num_format": "@", "valign": "top", "text_wrap": True})
    share = book.add_format({"num_format": "0.0%", "valign": "top"})
    plain, heading = book.add_format({"valign": "top"}), book.add_format({"bold": True})
    for x, column in enumerate(columns):
        values = [row.get(column) for row in table]
        longest = max(len(value) for value in (column, *values) if isinstance(value, str))
        width = _WIDE if column in _WIDE_COLUMNS else min(max(longest + 3, _NARROWEST), _WIDEST)
        sheet.set_column(x, x, width)
        sheet.write_string(0, x, column, heading)
        for y, value in enumerate(values, 1):
            if not isinstance(value, str):
                sheet.write(y, x, value, share if column.startswith(_SHARES) else plain)
            elif value.startswith("<r>"):  # XlsxWriter would take it for its own XML.
                sheet.write_rich_string(y, x, value[0], plain, value[1:], text)
            else:
                sheet.write_string(y, x, value, text)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), len(columns) - 1)
