"""False alarms, coverage and power of results' intervals, on generated experiments.

Power is measured at the size that the calculator gives for 80%.
"""

import argparse
from dataclasses import replace

from assign.stats.sample_size import Baseline, units_needed
from assign.stats.sums import Sums, estimate
from tests.support.simulations import SCENARIOS, Growing, Scenario, without_logarithm

LIFT = 0.2


def planned(scenario: Scenario, has_planned_end: bool) -> Scenario:
    expected = Sums(*(10**9 * each for each in scenario.population(0).expected))
    control = estimate({"a": expected}, is_ratio=scenario.is_ratio).groups["a"]
    is_conversion = expected.y == expected.yy
    baseline = Baseline(control.mean, None if is_conversion else control.variance)
    weights = [1 - scenario.treated, scenario.treated]
    units = units_needed(baseline, LIFT, weights, has_planned_end=has_planned_end)
    return replace(scenario, units=sum(units), has_planned_end=has_planned_end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--looks", type=int, default=20)
    options = parser.parse_args()
    size = options.runs, options.looks
    print(
        "| Scenario | False alarms | The usual sequence's | Coverage | Power | With a planned end |"
    )
    print("|---|---|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        cells = [
            f"{scenario.share_excluding(0, 0, *size):.1%}",
            f"{scenario.share_excluding(0, 0, *size, without_logarithm):.1%}",
            f"{1 - scenario.share_excluding(LIFT, LIFT, *size):.1%}",
        ]
        for has_planned_end in (False, True):
            if scenario.population is Growing:  # Its baseline depends on how long it runs.
                cells.append("not planned")
                continue
            sized = planned(scenario, has_planned_end)
            cells.append(f"{sized.share_excluding(0, LIFT, *size):.0%} at {sized.units:,}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
