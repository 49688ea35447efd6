"""The engine's decisions for a column of ids.

Users whose units fall between the same bucket edges, and on the same side of the targeting, get the
same decision. So the engine decides for one user of each such class, and for every overridden user.
"""

from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from mmh3 import mmh3_x64_128_digest
from numpy.typing import NDArray

from assign.engine import Attributes, CompiledExperiment, Decision
from assign.engine.evaluation import bucket_edges
from assign.engine.hashing import BUCKETS, salt_prefix
from assign.engine.meanings import meanings_of
from assign.engine.targeting import attribute_names, compile_targeting
from assign.engine.units import USER_ID, unit_name, unit_of
from assign.files.cells import Coded

Codes = NDArray[np.intp]


def decide_column(
    experiment: CompiledExperiment,
    ids: pa.Array,
    attributes: Coded,
    now: float,
    unit_ids: pa.Array | None = None,
) -> Coded:
    """A `Decision` for each id. No id may be null, but a unit's may."""
    unit_ids = ids if unit_ids is None else unit_ids
    examples, codes = _examples(_classes(experiment, ids, unit_ids, attributes))
    known = [attributes.values[code] for code in attributes.codes[examples].tolist()]
    if (unit := unit_name(experiment.definition)) != USER_ID:
        pairs = zip(known, unit_ids.take(examples).to_pylist(), strict=True)
        known = [_with_unit(each, unit, unit_id) for each, unit_id in pairs]
    decisions = list(map(experiment.decide, ids.take(examples).to_pylist(), known, repeat(now)))
    return _distinct(decisions, codes)


def _with_unit(attributes: Attributes, unit: str, unit_id: str | None) -> Attributes:
    """Where a condition has read the same id as a number, it stays one."""
    is_there = unit_of(unit, "", attributes) == unit_id
    return attributes if is_there else {**attributes, unit: unit_id}


def _classes(
    experiment: CompiledExperiment, ids: pa.Array, unit_ids: pa.Array, attributes: Coded
) -> Codes:
    """Equal numbers for the rows that must get equal decisions."""
    definition = experiment.definition
    if experiment.problem or not (cuts := bucket_edges(definition)):
        return np.arange(len(ids))
    if definition.get("unit") in attribute_names(definition["targeting"], meanings_of(definition)):
        return np.arange(len(ids))
    buckets = {salt: _buckets(salt, unit_ids.fill_null("")) for salt in {cut[0] for cut in cuts}}
    classes = unit_ids.is_null().to_numpy(zero_copy_only=False).astype(np.intp)
    for salt, which, edges in cuts:
        classes = (len(edges) + 1) * classes + np.searchsorted(edges, buckets[salt][which], "right")
    if definition["targeting"]:
        is_targeted = compile_targeting(definition["targeting"], meanings=meanings_of(definition))
        targeted = np.fromiter(map(is_targeted, attributes.values), bool)
        classes = 2 * classes + targeted[attributes.codes]
    if definition["overrides"]:
        forced = pa.array([override["user_id"] for override in definition["overrides"]])
        is_forced = pc.or_(pc.is_in(ids, forced), pc.is_in(unit_ids, forced))
        rows = pc.indices_nonzero(is_forced).to_numpy()
        classes[rows] = classes.max(initial=0) + 1 + np.arange(len(rows))
    return np.asarray(classes)


def _buckets(salt: str, ids: pa.Array) -> tuple[Codes, Codes]:
    """`hashing.buckets` of every id."""
    messages = pc.binary_join_element_wise(salt_prefix(salt), ids.view(pa.binary()), b"")
    digests = b"".join(map(mmh3_x64_128_digest, messages.to_numpy(zero_copy_only=False).tolist()))
    buckets = (np.frombuffer(digests, "<u8") % BUCKETS).astype(np.intp)
    return buckets[0::2], buckets[1::2]


def _examples(classes: Codes) -> tuple[Codes, Codes]:
    """One row of each class, and for every row the index of its class among them."""
    example = np.full(classes.max(initial=0) + 1, -1)
    example[classes] = np.arange(len(classes))
    occurs = example >= 0
    return example[occurs], (np.cumsum(occurs) - 1)[classes]


def _distinct(decisions: list[Decision], codes: Codes) -> Coded:
    """The engine builds each outcome once, so a few objects stand for all of the decisions."""
    identities = np.fromiter(map(id, decisions), np.uintp, len(decisions))
    _, firsts, inverse = np.unique(identities, return_index=True, return_inverse=True)
    return Coded([decisions[index] for index in firsts], inverse[codes])
