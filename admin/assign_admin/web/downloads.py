"""Answers that the browser saves as a file."""

from collections.abc import Iterable

from flask import Response
from werkzeug.utils import secure_filename


def attachment(name: str, lines: Iterable[str]) -> Response:
    """`name` ends in .csv or .json."""
    headers = {"Content-Disposition": f'attachment; filename="{secure_filename(name)}"'}
    if name.endswith(".csv"):
        return Response(lines, mimetype="text/csv", headers=headers)
    return Response(lines, mimetype="application/json", headers=headers)
