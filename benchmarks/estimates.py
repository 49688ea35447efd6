"""How often the 95% intervals of estimates cover the truth, over many seeds."""

import csv
import math
from collections import defaultdict
from dataclasses import replace

import click
import numpy as np

from assign.audit import (
    KeyedReservoir,
    Sampler,
    estimate_count,
    estimate_rate,
    estimate_total,
    percentile_intervals,
)

KINDS = ("weighted", "uniform")
PERCENTS = (50, 90, 99)
SUBSETS = {"refunds": lambda amount: amount < 0, "amounts over 1,000": lambda a: abs(a) > 1_000}


@click.command()
@click.argument("file", type=click.File(encoding="utf-8"), required=False)
@click.option("--value", default="Quantity*UnitPrice", help="FILE's columns to multiply.")
@click.option("--runs", default=800, show_default=True)
@click.option("--size", default=1_000, show_default=True)
def main(file, value, runs, size):
    """Samples the rows of a CSV file, or else generated amounts with a heavy tail."""
    if file:
        rows = csv.DictReader(file)
        amounts = [math.prod(float(row[name]) for name in value.split("*")) for row in rows]
    else:
        generator = np.random.default_rng(1)
        signs = generator.choice([1, -1, 0], 40_000, p=[0.9, 0.03, 0.07])
        amounts = (generator.lognormal(2, 1.7, len(signs)) * signs).tolist()
    true, ids = truths(amounts), [str(row) for row in range(len(amounts))]
    covers, errors = defaultdict(list), defaultdict(list)
    for kind in KINDS:
        for seed in range(runs):
            reservoir = KeyedReservoir(Sampler(kind, size, f"{seed:032x}"))
            reservoir.add(ids, amounts, values=amounts)
            sample = replace(reservoir.sample(), valued=len(amounts), zeros=amounts.count(0))
            for name, found in figures(sample, true["total"]):
                covers[name, kind].append(found.low <= true[name] <= found.high)
                if name == "total":
                    errors[kind].append(found.value / true[name] - 1)
    print(f"{len(amounts):,} amounts, {runs:,} samples of {size:,}")
    print_row("", KINDS)
    print_row("total: root mean square error", [rms(errors[kind]) for kind in KINDS])
    for name in true:
        print_row(f"covered: {name}", [f"{np.mean(covers[name, kind]):.1%}" for kind in KINDS])


def truths(amounts):
    true = {"total": math.fsum(amounts)}
    for name, where in SUBSETS.items():
        own = list(filter(where, amounts))
        true[f"count of {name}"], true[f"total of {name}"] = len(own), math.fsum(own)
        true[f"{name} as a share of value"] = sum(map(abs, own)) / sum(map(abs, amounts))
    percentiles = np.percentile(amounts, PERCENTS, method="inverted_cdf")
    return true | {f"percentile {p}": each for p, each in zip(PERCENTS, percentiles, strict=True)}


def figures(sample, whole):
    yield "total", estimate_total(sample, float)
    for name, where in SUBSETS.items():
        yield f"count of {name}", estimate_count(sample, where)
        yield f"total of {name}", estimate_total(sample, float, where, whole=whole)
        yield f"{name} as a share of value", estimate_rate(sample, where, value=float)
    for percent, found in zip(PERCENTS, percentile_intervals(sample, float, PERCENTS), strict=True):
        yield f"percentile {percent}", found


def rms(errors):
    return f"{math.sqrt(np.mean(np.square(errors))):.1%}"


def print_row(name, cells):
    print(f"{name:50}" + "".join(f"{cell:>10}" for cell in cells))


if __name__ == "__main__":
    main()
