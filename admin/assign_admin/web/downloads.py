"""Answers that the browser saves as a file."""

from collections.abc import Iterable

from flask import Response
from werkzeug.utils import secure_filename

from assign.services.reviews.spreadsheets import XLSX

_MEDIA_TYPES = {"csv": "text/csv", "json": "application/json", "xlsx": XLSX}


def attachment(name: str, lines: Iterable[str] | Iterable[bytes]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{secure_filename(name)}"'}
    return Response(lines, mimetype=_MEDIA_TYPES[name.rpartition(".")[2]], headers=headers)
