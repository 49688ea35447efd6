"""Samples, estimates and the sample ratio test. Pure: no I/O and no clock.

Importing this loads no NumPy; the first batch added to a keyed reservoir does.
"""

from assign.audit.reservoirs.base import Pick, Reservoir
from assign.audit.reservoirs.grouped import Grouped
from assign.audit.reservoirs.keyed import Entry, KeyedReservoir
from assign.audit.reservoirs.positional import AlgorithmL, AlgorithmR, WeightedReservoir
from assign.audit.reservoirs.ranks import DEFAULT_HISTORY_CAP, Sampler, new_seed, tie_break
from assign.audit.reservoirs.saving import from_state, merge, to_state
from assign.audit.reservoirs.users import UserFraction, UserReservoir
from assign.stats.estimates import (
    Estimate,
    difference,
    estimate_count,
    estimate_percentiles,
    estimate_rate,
    estimate_total,
)
from assign.stats.percentiles import percentile_intervals
from assign.stats.sample import KINDS, Kind, Sample, Sampled, inclusion_probability
from assign.stats.srm import SrmResult, srm_test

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
    "percentile_intervals",
    "srm_test",
    "tie_break",
    "to_state",
]
