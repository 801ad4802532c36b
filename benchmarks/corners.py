"""Every public method of the count estimators, on awkward inputs, beside a peer.

Run as ``python -m benchmarks.corners [INPUT ...]``. Cells are the peer's time over
ours, so below 1 is a loss. Peers: scikit-learn's LatentDirichletAllocation, with its
better `n_jobs`, for the mixtures, and TruncatedSVD for the basis.
`benchmarks.clusters`, `benchmarks.coins` and `benchmarks.histograms` have those
estimators' own peers, and `benchmarks.calls` the other public names.
"""

import copy
import sys
import warnings
from functools import partial

import pandas as pd
from sklearn.decomposition import LatentDirichletAllocation, TruncatedSVD

from benchmarks._report import report, timed
from benchmarks.scale import make_corpus
from skmixture import (
    KSpikeMixtureEstimator,
    L1SphericalBasis,
    SnapshotMixtureEstimator,
    top_documents,
)
from skmixture.metrics import completion_perplexity


def inputs():
    middling = make_corpus(1000, 2000, 10)
    yield "tiny", make_corpus(100, 200, 5), 5
    yield "wide", make_corpus(300, 200_000, 10), 10
    yield "tall", make_corpus(10_000, 50, 5), 5
    yield "dense", middling.toarray(), 10
    yield "DataFrame", pd.DataFrame(middling.toarray()).add_prefix("w"), 10
    yield "k=2", middling, 2
    yield "k=500", make_corpus(1000, 2000, 500), 500


def quickest(function):
    _, seconds = timed(function)
    return seconds if seconds > 0.25 else min(timed(function)[1] for _ in range(3))


def time_methods(model, X):
    calls = {}
    model.fit(X[:100])  # load the kernels
    seconds = {"fit": quickest(partial(model.fit, X))}
    X = X[:500]
    coordinates = model.transform(X[:100])
    calls["transform"] = partial(model.transform, X)
    calls["one row"] = partial(model.transform, X[:1])
    if hasattr(model, "inverse_transform"):
        calls["inverse"] = partial(model.inverse_transform, coordinates)
    if hasattr(model, "perplexity"):
        calls["score"] = partial(model.score, X)
        calls["perplexity"] = partial(model.perplexity, X)
        calls["partial_fit"] = partial(copy.deepcopy(model).partial_fit, X)
        calls["top_documents"] = partial(top_documents, model, X)
        calls["completion"] = partial(completion_perplexity, model, X)
    return seconds | {name: quickest(call) for name, call in calls.items()}


def compare(name, X, k):
    by_jobs = [time_methods(LatentDirichletAllocation(k, n_jobs=n), X) for n in (1, 2)]
    lda, svd = pd.DataFrame(by_jobs).min(), pd.Series(time_methods(TruncatedSVD(k), X))
    contests = {
        "Snapshot": (SnapshotMixtureEstimator(k), lda),
        "Snapshot online": (SnapshotMixtureEstimator(k, learning_method="online"), lda),
        "Snapshot projection": (SnapshotMixtureEstimator(k, solver="projection"), lda),
        "KSpike": (KSpikeMixtureEstimator(k), lda),
        "Basis": (L1SphericalBasis(k), svd),
    }
    if k <= 2:
        contests["KSpike lp"] = (KSpikeMixtureEstimator(k, solver="lp"), lda)
    for label, (model, peer) in contests.items():
        ratios = (peer / pd.Series(time_methods(model, X))).dropna().round(1)
        yield {"estimator": label, "input": name, **ratios}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = [case for case in inputs() if case[0] in sys.argv or not sys.argv[1:]]
    report("corners", [row for case in cases for row in compare(*case)])
