"""Samples, estimates and the sample ratio test. Pure: no I/O and no clock.

Importing this loads no NumPy; the first batch added to a keyed reservoir does.
"""

from assign.audit.base import Pick, Reservoir
from assign.audit.estimates import (
    Estimate,
    difference,
    estimate_count,
    estimate_percentiles,
    estimate_rate,
    estimate_total,
)
from assign.audit.grouped import Grouped
from assign.audit.keyed import KeyedReservoir
from assign.audit.positional import AlgorithmL, AlgorithmR
from assign.audit.ranks import (
    DEFAULT_HISTORY_CAP,
    KINDS,
    Kind,
    Sampler,
    inclusion_probability,
    new_seed,
    tie_break,
)
from assign.audit.sample import Sample, Sampled
from assign.audit.slots import Entry
from assign.audit.srm import SrmResult, srm_test
from assign.audit.states import from_state, merge, to_state
from assign.audit.users import UserFraction, UserReservoir
from assign.audit.weighted import WeightedReservoir

__all__ = [
    "DEFAULT_HISTORY_CAP",
    "KINDS",
    "AlgorithmL",
    "AlgorithmR",
    "Entry",
    "Estimate",
    "Grouped",
    "KeyedReservoir",
    "Kind",
    "Pick",
    "Reservoir",
    "Sample",
    "Sampled",
    "Sampler",
    "SrmResult",
    "UserFraction",
    "UserReservoir",
    "WeightedReservoir",
    "difference",
    "estimate_count",
    "estimate_percentiles",
    "estimate_rate",
    "estimate_total",
    "from_state",
    "inclusion_probability",
    "merge",
    "new_seed",
    "srm_test",
    "tie_break",
    "to_state",
]
