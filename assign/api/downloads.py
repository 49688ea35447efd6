"""Exports, as answers that a client saves."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from flask import Response

from assign.services.fields import Model
from assign.services.reviews.spreadsheets import XLSX
from assign.services.samples.exports import MEDIA_TYPES, Format

_MEDIA_TYPES: dict[str, str] = {"parquet": "application/vnd.apache.parquet", "xlsx": XLSX}
_MEDIA_TYPES.update(MEDIA_TYPES.items())


def _answers(media_types: Iterable[str]) -> dict[str, Any]:
    content: dict[str, Any] = {media_type: {} for media_type in media_types}
    return {"200": {"description": "One row or line for each record", "content": content}}


DOWNLOAD = _answers(MEDIA_TYPES.values())
PARQUET_DOWNLOAD = _answers([*MEDIA_TYPES.values(), _MEDIA_TYPES["parquet"]])
XLSX_DOWNLOAD = _answers([*MEDIA_TYPES.values(), XLSX])


class FormatQuery(Model):
    format: Format = "csv"


def download(name: str, format: str, lines: Iterator[str] | Iterator[bytes]) -> Response:
    file_name = re.sub(r"[^\w.-]", "_", f"{name}.{format}", flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(lines, mimetype=_MEDIA_TYPES[format], headers=headers)
