"""The last good config on disk, as `/v1/config` served it. A fault here costs only the file."""

import os
import tempfile
from pathlib import Path

from assign.errors import Invalid
from assign.sdk.config import Config
from assign.sdk.notices import log


def load(path: Path) -> Config | None:
    try:
        return Config(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, Invalid) as error:
        log.warning("The saved config %s is of no use: %s", path, error)
        return None


def save(path: Path, text: bytes) -> None:
    """A reader finds the old file or the new one, whole. It holds salts, so it is private."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        log.warning("The config could not be saved to %s: %s", path, error)
