"""Output that appears whole or not at all."""

import gzip
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from assign.errors import Invalid
from assign.files.read.inputs import files_in
from assign.files.read.streams import STDIN


@contextmanager
def whole_output(path: str | None) -> Iterator[BinaryIO]:
    """Writes to `path`, or to standard output for None, if the block ends without an error."""
    with ExitStack() as stack:
        if path is None or (os.path.exists(path) and not os.path.isfile(path)):
            file = stack.enter_context(_held_back(path))
        else:
            file = stack.enter_context(_replacing(Path(os.path.realpath(path))))
        if path is not None and path.lower().endswith(".gz"):
            packed = gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0)
            file = cast(BinaryIO, stack.enter_context(packed))
        yield file


def check_not_an_input(output: str | None, inputs: Sequence[str]) -> None:
    if output is None or not os.path.isfile(output):
        return
    target = os.stat(output)
    for name in (name for path in inputs for name in files_in(path)):
        if os.path.samestat(target, os.stat(0 if name == STDIN else name)):
            raise Invalid(f"{output} is also an input, and would be overwritten. Use another name")


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    if not target.parent.is_dir():
        raise Invalid(f"cannot write {target.name}: there is no folder {target.parent}")
    draft = target.with_name(f".assign-{secrets.token_hex(4)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _held_back(device: str | None) -> Iterator[BinaryIO]:
    """What has gone down a pipe cannot be taken back, so it waits in a temporary file."""
    with ExitStack() as stack:
        target = sys.stdout.buffer if device is None else stack.enter_context(open(device, "wb"))
        held = stack.enter_context(tempfile.SpooledTemporaryFile(4 << 20))
        yield cast(BinaryIO, held)
        held.seek(0)
        shutil.copyfileobj(held, target, 1 << 20)
        target.flush()
