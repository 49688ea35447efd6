"""Exports, as answers that a client saves."""

import re
from collections.abc import Iterator

from flask import Response

from assign.services.fields import Model
from assign.services.samples.exports import MEDIA_TYPES, Format

DOWNLOAD = {
    "200": {
        "description": "One row or line for each record",
        "content": {media_type: {} for media_type in MEDIA_TYPES.values()},
    }
}


class FormatQuery(Model):
    format: Format = "csv"


def download(name: str, format: Format, lines: Iterator[str]) -> Response:
    file_name = re.sub(r"[^\w.-]", "_", f"{name}.{format}", flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(lines, mimetype=MEDIA_TYPES[format], headers=headers)
