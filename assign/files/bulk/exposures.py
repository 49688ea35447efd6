"""What `bulk --expose` records. It waits on disk until every row has been read."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from assign.audit.events.event import time_text
from assign.engine import Definition, Reason
from assign.engine.exposures import holdout_side, segments_of
from assign.errors import Invalid
from assign.files.arrays import to_ipc
from assign.files.cells import Coded
from assign.files.load.job import BATCH_RECORDS, Send


@dataclass(frozen=True)
class Exposing:
    config_version: int
    send: Send

    def record(
        self, definition: Definition, pieces: Iterable[pa.Table], now: float
    ) -> Iterator[int]:
        """Gives the number of exposures in each batch, once that is stored."""
        shared = {"time": time_text(now), "config_version": self.config_version}
        for rows in (rows for piece in pieces for rows in piece.to_batches(BATCH_RECORDS)):
            records = [r | shared for row in rows.to_pylist() for r in _records(definition, row)]
            if records and (rejected := self.send(records)):
                raise Invalid(f"an exposure was rejected: {rejected[min(rejected)]}")
            yield len(rows) - rows.column("group").null_count


def exposure_piece(
    definition: Definition, ids: pa.Array, unit_ids: pa.Array, attributes: Coded, decisions: Coded
) -> bytes:
    """The rows that leave an exposure, or a member of the holdout."""
    groups = [each.group if each.reason is Reason.ASSIGNED else None for each in decisions.values]
    sides = [holdout_side(definition, each) for each in decisions.values]
    names = definition.get("segments", ())
    segments = [json.dumps(segments_of(names, each)) for each in attributes.values]
    table = pa.table(
        {
            "user_id": ids,
            "unit_id": unit_ids,
            "group": pa.array(groups, pa.string()).take(decisions.codes),
            "side": pa.array(sides, pa.string()).take(decisions.codes),
            "segments": pa.array(segments, pa.string()).take(attributes.codes),
        }
    )
    return to_ipc(table.filter(pc.or_(table["group"].is_valid(), table["side"].is_valid())))


def _records(definition: Definition, row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    unit = {definition["unit"]: row["unit_id"]} if "unit" in definition else {}
    if row["group"]:
        attributes = json.loads(row["segments"]) | unit if "segments" in definition else unit
        about = {"user_id": row["user_id"], "attributes": attributes}
        yield {"experiment": definition["key"], "group": row["group"], **about}
    if row["side"] and (holdout := definition["holdout"]):
        about = {"user_id": row["user_id"], "attributes": unit}
        yield {"holdout": holdout["key"], "group": row["side"], **about}
