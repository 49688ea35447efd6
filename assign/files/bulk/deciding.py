"""The engine's decisions for a column of ids.

Users who fall between the same bucket edges, and on the same side of the targeting, get the same
decision. So the engine decides for one user of each such class, and for every overridden user.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from mmh3 import mmh3_x64_128_digest
from numpy.typing import NDArray

from assign.engine import CompiledExperiment, Decision
from assign.engine.evaluation import bucket_edges
from assign.engine.hashing import BUCKETS, salt_prefix
from assign.engine.meanings import meanings_of
from assign.engine.targeting import compile_targeting
from assign.files.cells import Coded

Codes = NDArray[np.intp]


def decide_column(
    experiment: CompiledExperiment, ids: pa.Array, attributes: Coded, now: float
) -> Coded:
    """A `Decision` for each id. No id may be null."""
    examples, codes = _examples(_classes(experiment, ids, attributes))
    decide, known = experiment.decide, attributes.values
    asked = zip(ids.take(examples).to_pylist(), attributes.codes[examples].tolist(), strict=True)
    decisions = [decide(user_id, known[code], now) for user_id, code in asked]
    return _distinct(decisions, codes)


def _classes(experiment: CompiledExperiment, ids: pa.Array, attributes: Coded) -> Codes:
    """Equal numbers for the rows that must get equal decisions."""
    definition = experiment.definition
    if experiment.problem or not (cuts := bucket_edges(definition)):
        return np.arange(len(ids))
    buckets = {salt: _buckets(salt, ids) for salt in {salt for salt, _, _ in cuts}}
    classes = np.zeros(len(ids), np.intp)
    for salt, which, edges in cuts:
        classes = (len(edges) + 1) * classes + np.searchsorted(edges, buckets[salt][which], "right")
    if definition["targeting"]:
        is_targeted = compile_targeting(definition["targeting"], meanings=meanings_of(definition))
        targeted = np.fromiter(map(is_targeted, attributes.values), bool)
        classes = 2 * classes + targeted[attributes.codes]
    if definition["overrides"]:
        forced = pa.array([override["user_id"] for override in definition["overrides"]])
        rows = pc.indices_nonzero(pc.is_in(ids, forced)).to_numpy()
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
