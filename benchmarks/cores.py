"""What more cores would gain, modelled from the critical path of a run on one.

Run as ``python -m benchmarks.cores FOLDER [NAME:K ...]``. Every task of every `map` is
timed, and dealt in order to the core that is free first; the rest is serial. Handing a
task over is charged to the serial part, at a cost measured on this machine. The model
ignores memory bandwidth and the GIL, so the real gain on two cores stands beside it.
"""

import heapq
import sys
import time
from functools import partial
from unittest import mock

from benchmarks._report import report, timed
from benchmarks._tasks import cases, load
from skmixture import KSpikeMixtureEstimator, L1SphericalBasis, SnapshotMixtureEstimator
from skmixture._core.threads import threads

USUAL = ["poliblog:20", "20ng:20", "nips:50", "wordnet:50", "pbmc:10"]
REPEATS = 3  # of which the quickest counts


def record(call):
    """Return the time of a call on one thread, and that of each task of each map."""
    maps = []

    def timing_map(function, items):
        results, seconds = [], []
        for item in items:
            start = time.thread_time()
            results.append(function(item))
            seconds.append(time.thread_time() - start)
        maps.append(seconds)
        return results

    with mock.patch("skmixture._core.threads.serial_map", timing_map):
        start = time.thread_time()
        call()
        return time.thread_time() - start, maps


def modelled(total, maps, n_cores, handover):
    for seconds in maps:
        if len(seconds) > 1:
            free = [0.0] * n_cores
            for task in seconds:
                heapq.heapreplace(free, free[0] + task)
            total += max(free) + handover * len(seconds) - sum(seconds)
    return total


def clocks(method, X):
    """Return the wall time of a call, and the CPU time of all its threads."""
    start = time.process_time()
    return timed(partial(method, X))[1], time.process_time() - start


def compare(X, k, Estimator, handover):
    one, two = (Estimator(k, n_jobs=n).fit(X) for n in (1, 2))
    for method in "fit", "transform":
        runs = [
            (record(partial(getattr(one, method), X)), clocks(getattr(two, method), X))
            for _ in range(REPEATS)
        ]
        (total, maps), (seconds, busy) = map(min, zip(*runs, strict=True))
        yield {
            "estimator": Estimator.__name__,
            "method": method,
            "real gain, 2": total / seconds,
            "CPU time, 2 / 1": busy / total,
            **{
                f"model, {n}": total / modelled(total, maps, n, handover)
                for n in (2, 8, 16)
            },
        }


def main(folder, *names):
    with threads(2) as thread_map:
        handover = timed(lambda: thread_map(abs, range(1000)), repeats=3)[1] / 1000
    rows = [
        {"corpus": name, **row}
        for name, k in cases(names or USUAL)
        for Estimator in (
            SnapshotMixtureEstimator,
            KSpikeMixtureEstimator,
            L1SphericalBasis,
        )
        for row in compare(load(folder, name), k, Estimator, handover)
    ]
    table = report("cores", rows).drop(columns="corpus")
    print(
        table.groupby(["estimator", "method"]).agg(["min", "max"]).round(2).to_string()
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
