"""The engine's decisions for a column of ids.

Users who fall between the same bucket edges, and on the same side of the targeting, get the same
decision. So the engine decides for one user of each such class, and for every overridden user.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from mmh3 import mmh3_x64_128_digest
from numpy.typing import NDArray

from assign.engine import CompiledExperiment, Decision, Definition
from assign.engine.definition import NATIVE_SCHEME
from assign.engine.hashing import BUCKETS
from assign.engine.meanings import Meaning, meanings_of, scheme_of
from assign.engine.targeting import compile_targeting
from assign.files.cells import Coded

Codes = NDArray[np.intp]

# Under any other meaning the id matters by more than its buckets, so each row is decided alone.
_BY_CLASS = {
    Meaning.DATES,
    Meaning.LIST_CONTAINS,
    Meaning.NESTED_ATTRIBUTES,
    Meaning.WINNER_AUDIENCE,
}


def decide_column(
    experiment: CompiledExperiment, ids: pa.Array, attributes: Coded, now: float
) -> Coded:
    """A `Decision` for each id. No id may be null."""
    definition = experiment.definition
    has_classes = scheme_of(definition) == NATIVE_SCHEME and meanings_of(definition) <= _BY_CLASS
    if has_classes and not experiment.problem:
        examples, codes = _examples(_classes(definition, ids, attributes))
    else:
        examples = codes = np.arange(len(ids))
    decide, known = experiment.decide, attributes.values
    asked = zip(ids.take(examples).to_pylist(), attributes.codes[examples].tolist(), strict=True)
    decisions = [decide(user_id, known[code], now) for user_id, code in asked]
    return _distinct(decisions, codes)


def _classes(definition: Definition, ids: pa.Array, attributes: Coded) -> Codes:
    """Equal numbers for the rows that must get equal decisions."""
    traffic_buckets, group_buckets = _buckets(definition["salt"], ids)
    classes = _span(group_buckets, chain(*(group["ranges"] for group in definition["groups"])))
    if layer := definition["layer"]:
        outside = _span(_buckets(layer["salt"], ids)[0], layer["ranges"]) % 2 == 0
    else:
        outside = traffic_buckets >= definition["traffic_buckets"]
    classes = 2 * classes + outside
    if holdout := definition["holdout"]:
        classes = 2 * classes + (_buckets(holdout["salt"], ids)[0] < holdout["buckets"])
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
    messages = pc.binary_join_element_wise(salt, ids, ":").view(pa.binary())
    digests = b"".join(map(mmh3_x64_128_digest, messages.to_numpy(zero_copy_only=False).tolist()))
    buckets = (np.frombuffer(digests, "<u8") % BUCKETS).astype(np.intp)
    return buckets[0::2], buckets[1::2]


def _span(buckets: Codes, ranges: Iterable[tuple[int, int]]) -> Codes:
    """How many of the ranges' edges each bucket has reached: an odd number inside a range."""
    return np.searchsorted(sorted(chain(*ranges)), buckets, side="right")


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
