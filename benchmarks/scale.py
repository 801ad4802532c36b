"""How time and memory grow, corpora on disk, and the cost of a pass.

Run as ``python -m benchmarks.scale [growth] [hashed] [million] [disk] [traffic]
[start]``; all by default. Memory is read from /proc, so this needs Linux.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback
from scipy import sparse

from benchmarks._report import report, timed
from skmixture import KSpikeMixtureEstimator, L1SphericalBasis, SnapshotMixtureEstimator
from skmixture.datasets import make_topics

ESTIMATORS = [SnapshotMixtureEstimator, KSpikeMixtureEstimator, L1SphericalBasis]
LENGTH, MIB = 40, 2**20


def make_corpus(n_documents, n_words, k, seed=0):
    """Draw documents of 40 words, each from a mix of three Zipf topics."""
    rng, topics = np.random.default_rng(seed), make_topics(k, n_words)
    shares = rng.multinomial(LENGTH, rng.dirichlet([0.5] * 3, n_documents))
    sources = np.repeat(rng.integers(k, size=shares.size), shares.ravel())
    ranks = rng.choice(n_words, len(sources), p=np.sort(topics[0])[::-1])
    words = np.argsort(-topics, axis=1)[sources, ranks]
    starts = np.arange(0, len(words) + 1, LENGTH)
    X = sparse.csr_matrix(
        (np.ones(len(words), np.int32), words, starts), (n_documents, n_words)
    )
    X.sum_duplicates()
    return X


def from_files(paths, n_words):
    load, meta = dask.delayed(sparse.load_npz), sparse.csr_matrix((0, 0))
    return da.concatenate(
        [da.from_delayed(load(p), (np.nan, n_words), float, meta) for p in paths]
    )


def _fit_files(Estimator, paths, n_words, k, lazy):
    X = from_files(paths, n_words) if lazy else sparse.load_npz(paths[0])
    _, seconds = timed(lambda: Estimator(k).fit(X))
    status = Path("/proc/self/status").read_text()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024


def fit_in_new_process(*arguments):
    """Return the seconds of a fit, and the peak MiB of its whole process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_fit_files, arguments)


def growth(folder):
    base = {"n_documents": 30_000, "n_words": 5000, "k": 20}
    rows = {Estimator: {"estimator": Estimator.__name__} for Estimator in ESTIMATORS}
    for name in [None, *base]:
        size = base | ({name: 10 * base[name]} if name else {})
        X = make_corpus(**size)
        for Estimator, row in rows.items():
            _, seconds = timed(partial(Estimator(size["k"]).fit, X), 1 if name else 3)
            row[f"10 x {name}" if name else "seconds"] = seconds / row.get("seconds", 1)
    sparse.save_npz(
        folder / "X.npz", make_corpus(300_000, 50_000, 50), compressed=False
    )
    for Estimator, row in rows.items():
        peak = fit_in_new_process(Estimator, [folder / "X.npz"], 50_000, 50, False)[1]
        row["MiB at 300,000 x 50,000, k=50"] = peak
    return rows.values()


def hashed(folder):
    """Compare 5,000 words among 2²⁰ columns with the same words alone."""
    X = make_corpus(10_000, 5000, 20)
    columns = np.sort(np.random.default_rng(0).choice(2**20, 5000, replace=False))
    wide = sparse.csr_matrix((X.data, columns[X.indices], X.indptr), (10_000, 2**20))

    def costs(Estimator, X):
        model, rows = Estimator(20).fit(X), X[:500]
        found = {
            "pickle": len(pickle.dumps(model)),
            "fit": timed(partial(model.fit, X), 5)[1],
            "transform": timed(partial(model.transform, rows), 15)[1],
        }
        if hasattr(model, "partial_fit"):
            found["partial_fit"] = timed(partial(model.partial_fit, rows), 15)[1]
        return found

    for Estimator in ESTIMATORS:
        narrow = costs(Estimator, X)
        ratios = {name: c / narrow[name] for name, c in costs(Estimator, wide).items()}
        yield {"estimator": Estimator.__name__, **ratios}


def million(folder):
    """Time a twentieth of each peer's sweeps, since all would take most of an hour."""
    from benchmarks import _peers

    X, k = make_corpus(1_000_000, 20_000, 20), 20
    ours = _peers.fit_ours(X, k)[2]
    for fit, sweeps in [(_peers.fit_topica, 100), (_peers.fit_tomotopy, 1000)]:
        start, more = (fit(X, k, n)[2] for n in (1, 1 + sweeps // 20))
        seconds = start + (more - start) * (sweeps - 1) / (sweeps // 20)
        yield {
            "peer": fit.__name__[4:],
            "our seconds": ours,
            "speed-up": seconds / ours,
        }


def disk(folder):
    paths = [folder / f"{i}.npz" for i in range(140)]
    for seed, path in enumerate(paths):
        X = make_corpus(40_000, 5000, 10, seed).astype(float)
        sparse.save_npz(path, X, compressed=False)
    size = sum(path.stat().st_size for path in paths) / MIB
    for Estimator in ESTIMATORS:
        seconds, peak = fit_in_new_process(Estimator, paths, 5000, 10, True)
        yield {
            "estimator": Estimator.__name__,
            "MiB on disk": size,
            "peak MiB": peak,
            "ratio": size / peak,
            "seconds": seconds,
        }


class _Passes(Callback):
    """Counts Dask's passes, and the bytes of each one's result."""

    def __init__(self):
        self.sizes = []

    def _finish(self, graph, state, errored):
        self.sizes.append(len(pickle.dumps(list(state["cache"].values()))))


def traffic(folder):
    """Count the passes of a corpus that is treated as too large to keep."""
    for n_documents, n_words, k in [
        (50_000, 5000, 10),
        (200_000, 5000, 10),
        (50_000, 20_000, 50),
    ]:
        X, width = make_corpus(n_documents, n_words, k), -(-k // 16) * 16
        with _Passes() as passes, patch("skmixture._data.dask._MAX_KEPT", 0):
            blocks = da.from_array(X, (25_000, -1), asarray=False)
            _, seconds = timed(partial(SnapshotMixtureEstimator(k).fit, blocks))
        model, in_memory = timed(partial(SnapshotMixtureEstimator(k).fit, X))
        work = X.nnz * width / 16 / 1e9 / os.cpu_count()
        yield {
            "documents": n_documents,
            "words": n_words,
            "k": k,
            "passes": len(passes.sizes),
            "bytes / (4 x words x width)": np.median(passes.sizes)
            / (4 * n_words * width),
            "ns a vector, Dask": seconds / len(passes.sizes) / work,
            "ns a vector, memory": in_memory / (4 * model.n_iter_ + 7) / work,
        }


def start(folder):
    """Time what a process's first fit and transform take beyond its second."""
    code = """if True:
        import time, skmixture, skmixture.datasets as data
        X = data.make_mixture(2000)[0]
        clock = [time.perf_counter()]
        for _ in range(2):
            skmixture.SnapshotMixtureEstimator(3).fit_transform(X)
            clock.append(time.perf_counter())
        print(2 * clock[1] - clock[0] - clock[2])"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    for process in ("first", "later"):
        output = subprocess.check_output([sys.executable, "-c", code], env=environment)
        yield {"process": process, "seconds of start-up": float(output)}


if __name__ == "__main__":
    for part in (growth, hashed, million, disk, traffic, start):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                report(f"scale_{part.__name__}", list(part(Path(folder))))
