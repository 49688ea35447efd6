"""Saving a sample of files, and merging saved ones."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from assign.audit import from_state, merge, to_state
from assign.errors import Invalid, Malformed
from assign.files.options import DEFAULT_OPTIONS
from assign.files.read.columns import fold
from assign.files.read.inputs import PathName
from assign.files.read.streams import open_stream
from assign.files.sampling.result import FileSample
from assign.files.sampling.shape import Shape
from assign.files.write.output import whole_output

FORMAT = "assign-file-sample"
VERSION = 1


def save_sample(sample: FileSample, path: PathName) -> None:
    """The file holds the seed and the sampled rows."""
    state = {
        "format": FORMAT,
        "version": VERSION,
        "shape": asdict(sample.shape),
        "columns": sample.columns,
        "left_out": sample.left_out,
        "reservoir": to_state(sample.reservoir),
    }
    with whole_output(os.fspath(path)) as file:
        file.write(json.dumps(state | {"checksum": _checksum(state)}).encode() + b"\n")


def load_sample(path: PathName) -> FileSample:
    name = os.fspath(path)
    try:
        with open_stream(name, DEFAULT_OPTIONS) as stream:
            # A large log given by mistake is refused without being read.
            state = json.load(stream.content) if FORMAT.encode() in stream.head[:200] else None
        return _from_state(state)
    except Malformed as error:
        raise Malformed(f"{name}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Malformed(f"{name}: the state is corrupt or cut short: {error}") from None


def _from_state(state: Any) -> FileSample:
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise Malformed("this is not a state that `assign sample --save-state` wrote")
    if state["version"] != VERSION:
        raise Malformed(
            f"the state has format version {state['version']!r}, and this release reads {VERSION}"
        )
    if state["checksum"] != _checksum(state):
        raise Malformed("the state is corrupt: it does not match its checksum")
    reservoir = from_state(state["reservoir"])
    return FileSample(reservoir, Shape(**state["shape"]), state["columns"], state["left_out"])


def _checksum(state: dict[str, Any]) -> str:
    """The reservoir has a checksum of its own, which stands for it here."""
    parts = [state["shape"], state["columns"], state["left_out"], state["reservoir"]["checksum"]]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def merge_samples(samples: Sequence[FileSample]) -> FileSample:
    """As fair as one sample of all the inputs. Keyed samples merge by rank, others by count."""
    reservoir = merge([sample.reservoir for sample in samples])
    first, left_out = samples[0], Counter[str]()
    for number, sample in enumerate(samples, 1):
        first.shape.check_like(sample.shape, f"sample {number}")
        for role in sorted({*first.columns, *sample.columns}):
            ours, theirs = first.columns.get(role), sample.columns.get(role)
            if fold(ours or "") != fold(theirs or ""):
                raise Invalid(
                    f"cannot merge samples that differ in --{role.replace('_', '-')}: "
                    f"{ours!r} and {theirs!r}",
                    code="unlike_states",
                )
        left_out.update(sample.left_out)
    return FileSample(reservoir, first.shape, first.columns, dict(left_out))
