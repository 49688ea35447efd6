import statistics
import sys
import tempfile
import time
from pathlib import Path

import click

from benchmarks.load import quiet_logs
from benchmarks.soak.run import two_replicas
from benchmarks.soak.visits import HOLD_SECONDS

COLUMNS = (
    "fault",
    "lasted s",
    "well after s",
    "decisions",
    "unanswered",
    "median ms",
    "p99 ms",
    "other 503s",
    "median ms",
    "slowest ms",
)


@click.command()
@click.option("--minutes", type=click.FloatRange(0, 30), default=10, show_default=True)
def main(minutes):
    """Exits 0 only if nothing was answered wrongly, lost or doubled."""
    quiet_logs()
    with tempfile.TemporaryDirectory() as folder, two_replicas(Path(folder), HOLD_SECONDS) as soak:
        print_row(COLUMNS)
        began = time.monotonic()
        soak.run(minutes * 60, announce=lambda spell: print_spell(soak, spell))
        print_totals(soak, time.monotonic() - began)
        problems = soak.problems()
    for problem in problems[:50]:
        print(problem)
    print(f"{len(problems):,} problems" + ("" if problems else "; replay confirms the draws"))
    sys.exit(bool(problems))


def print_row(cells):
    print(f"{cells[0]:22}" + "".join(f"{cell:>13}" for cell in cells[1:]), flush=True)


def print_spell(soak, spell):
    decisions, others = soak.attempts_in(spell)
    answered = [attempt for attempt in decisions if attempt.status == 200]
    refused = [attempt for attempt in others if attempt.status == 503]
    seconds = (f"{spell.undone - spell.began:.1f}", f"{spell.recovered - spell.undone:.1f}")
    counts = (len(answered), len(decisions) - len(answered))
    timings = (*milliseconds(answered, 0.5, 0.99), len(refused), *milliseconds(refused, 0.5, 1))
    print_row((spell.fault.__name__, *seconds, *counts, *timings))


def print_totals(soak, seconds):
    ledger = soak.ledger
    calm = [
        attempt.seconds * 1000
        for attempt in ledger.attempts
        if attempt.is_decision
        and not any(spell.began <= attempt.began < spell.recovered for spell in soak.spells)
    ]
    median, p99 = statistics.median(calm), statistics.quantiles(calm, n=100)[-1]
    print(f"between faults, decisions took {median:.1f} ms at the median and {p99:.1f} at p99")
    print(
        f"{seconds:.0f} s, {len(soak.spells)} faults. Acknowledged: {len(ledger.decisions):,} "
        f"decisions, {len(ledger.events):,} events, {len(ledger.exposures):,} reported exposures, "
        f"{len(ledger.verdicts):,} verdicts, {len(ledger.revisions) - 1:,} edits"
    )
    late, replacing = (
        sum(bool(row[name]) for row in ledger.rows_read) for name in ("counts_from", "replaces")
    )
    print(
        f"Read by cursor: {len(ledger.rows_read):,} exposures, of which {late:,} came past the "
        f"hold and {replacing:,} replaced a later one"
    )


def milliseconds(attempts, *shares):
    times = sorted(attempt.seconds * 1000 for attempt in attempts)
    return [f"{times[int(share * (len(times) - 1))]:.1f}" if times else "" for share in shares]


main()
