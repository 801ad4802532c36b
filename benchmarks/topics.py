"""SnapshotMixtureEstimator beside topica's LDA and CTM, tomotopy and scikit-learn.

Run as ``python -m benchmarks.topics FOLDER quality|speed|haswell [NAME:K ...]``. The
folder holds count matrices saved by ``scipy.sparse.save_npz``.
"""

import multiprocessing
import os
import sys
from functools import partial
from pathlib import Path
from unittest import mock

from sklearn.decomposition import LatentDirichletAllocation

from benchmarks import _peers
from benchmarks._quality import peer_quality, peers_for, quality
from benchmarks._report import geometric_mean, report, timed
from benchmarks._tasks import MAX_TEST_ROWS, cases
from skmixture import SnapshotMixtureEstimator


def compare_quality(case, train, test):
    model = SnapshotMixtureEstimator(case[1]).fit(train)
    ours = quality(model, model.components_, train, test, fold_in=False)
    peers = {p: peer_quality(p, case, train, test) for p in peers_for(train, case[1])}
    row = {
        task: ours[task] / min(p[task] for p in peers.values())
        for task in ("half", "five")
    }
    return row | {"NPMI": ours["npmi"]} | {name: p["npmi"] for name, p in peers.items()}


def peer_seconds(train, k):
    """Time each peer; samplers make a part of their sweeps, which all cost alike."""
    seconds = {
        "topica": 10 * _peers.fit_topica(train, k, 10)[2],
        "tomotopy": 40 * _peers.fit_tomotopy(train, k, 25)[2],
    }
    if seconds["topica"] < 5:  # or its set-up would count ten times
        seconds["topica"] = _peers.fit_topica(train, k)[2]
    # These two speed up as they go, so they run whole wherever they might be first.
    first = LatentDirichletAllocation(k, max_iter=1, n_jobs=_peers.CORES)
    if 4 * timed(partial(first.fit, train))[1] < min(seconds.values()):
        seconds["scikit-learn"] = _peers.fit_scikit_learn(train, k)[2]
    if k <= 20 and train.shape[0] * train.shape[1] < 10**8:
        seconds["CTM"] = _peers.fit_ctm(train, k)[2]
    return seconds


def compare_speed(case, train, test):
    (model, _, seconds), test = _peers.fit_ours(train, case[1]), test[:MAX_TEST_ROWS]
    peers = peer_seconds(train, case[1])
    lda = LatentDirichletAllocation(case[1], max_iter=0).fit(train[:2])
    lda.exp_dirichlet_component_ = model.exp_dirichlet_component_.copy(order="C")
    theirs = min(
        timed(partial(lda.set_params(n_jobs=n).transform, test))[1]
        for n in (1, _peers.CORES)
    )
    return {
        "seconds": seconds,
        "fastest peer": min(peers, key=peers.get),
        "fit lead": min(peers.values()) / seconds,
        "transform lead": theirs / timed(partial(model.transform, test), repeats=3)[1],
    }


def our_seconds(train, test, k):
    model, _, seconds = _peers.fit_ours(train, k)
    return seconds, timed(partial(model.transform, test), repeats=5)[1]


def compare_haswell(case, train, test):
    """Time our kernels as compiled for AVX2 alone, over those for this processor."""
    arguments = train, test[:MAX_TEST_ROWS], case[1]
    found = []
    for variables in {}, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}:
        with (
            mock.patch.dict(os.environ, variables),
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            found.append(pool.apply(our_seconds, arguments))
    (fit, transform), haswell = found
    return {"fit": haswell[0] / fit, "transform": haswell[1] / transform}


def main(folder, table, *names):
    compare, means = {
        "quality": (compare_quality, ["half", "five"]),
        "speed": (compare_speed, ["fit lead", "transform lead"]),
        "haswell": (compare_haswell, ["fit", "transform"]),
    }[table]
    rows = [
        {
            "corpus": name,
            "k": k,
            **compare((name, k), *_peers.load_split(Path(folder), name)),
        }
        for name, k in cases(names)
    ]
    print(report(f"topics_{table}", rows)[means].apply(geometric_mean).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
