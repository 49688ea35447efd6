"""Id-keyed weighted sampling against DataSketches' VarOpt, and memory as the stream grows.

Both samplers get the same Python lists of ids and values, batch by batch, and only the time spent
inside each is counted. Each stream length runs in a new process, for a peak memory of its own.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from datasketches import var_opt_sketch

from assign.audit import KeyedReservoir, Sampler

SIZE = 1_000
BATCH = 10_000
STREAMS = (1_000_000, 10_000_000)


def measure(events: int) -> tuple[float, float, int]:
    """Our rate, VarOpt's rate, and the process's peak memory."""
    generator = np.random.default_rng(0)
    reservoir: KeyedReservoir[str] = KeyedReservoir(Sampler("weighted", SIZE, "5eed" * 8))
    update = var_opt_sketch(SIZE).update
    ours = theirs = 0.0
    for start in range(0, events, BATCH):
        ids = [f"event-{number}" for number in range(start, start + BATCH)]
        values = generator.lognormal(2, 1.5, BATCH).tolist()
        began = time.perf_counter()
        reservoir.add(ids, ids, values=values)
        between = time.perf_counter()
        for id, value in zip(ids, values, strict=True):
            update(id, value)
        ours += between - began
        theirs += time.perf_counter() - between
    return events / ours, events / theirs, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    peaks = []
    for events in STREAMS:
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            ours, theirs, peak = pool.submit(measure, events).result()
        peaks.append(peak)
        print(
            f"{events:>10,} events: {ours / 1e6:.1f} against {theirs / 1e6:.1f} million/s,"
            f" ratio {ours / theirs:.2f} (target: at least 0.40)"
        )
    print(f"peak memory, longest stream over shortest: {peaks[-1] / peaks[0]:.2f} (target: flat)")


if __name__ == "__main__":
    main()
