"""The number of clusters on data as it comes, and what the search's heuristics buy.

Run as ``python -m benchmarks.cluster_evidence DATA_FOLDER [TABLE ...]``. The folder is
that of `benchmarks.clusters`, with twins.npz too. Nothing here is timed.
"""

import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import gammaln, logsumexp, softmax
from sklearn.model_selection import KFold

from benchmarks._report import report
from benchmarks.clusters import SEEDS, load, spikes, trial
from skmixture import KSpikeMixtureEstimator
from skmixture._clusters.merge import merging_costs

CAPS = {
    "tweet": 500,
    "googlenews_t": 500,
    "stackoverflow": 200,
    "searchsnippets": 500,
    "banking77": 500,
    "clinc": 500,
}


def steadiness(folder):
    """Count the clusters under an ample cap, after resampling and after doubling."""
    rows = []
    for name, cap in CAPS.items():
        X, _ = load(folder, name)
        drawn = np.random.default_rng(0).integers(X.shape[0], size=X.shape[0])
        forms = {"as it is": X, "bootstrap": X[drawn], "doubled": 2 * X}
        model = KSpikeMixtureEstimator(cap)
        counts = {form: model.fit(Z).n_components_ for form, Z in forms.items()}
        change = counts["bootstrap"] / counts["as it is"] - 1
        rows.append({"corpus": name, "cap": cap, **counts, "change": change})
    report("clusters_steadiness", rows)


def multinomial_mixture(train, test, k, seed):
    """Score new rows under a plain mixture of multinomials, fitted by EM."""
    responsibilities = np.random.default_rng(seed).dirichlet(np.ones(k), len(train))
    for _ in range(60):
        table = train.T @ responsibilities + 1
        logs = np.log(table / table.sum(axis=0))
        log_weights = np.log(responsibilities.mean(axis=0) + 1e-12)
        responsibilities = softmax(train @ logs + log_weights, axis=1)
    orderings = gammaln(test.sum(axis=1) + 1) - gammaln(test + 1).sum(axis=1)
    return (logsumexp(test @ logs + log_weights, axis=1) + orderings).mean()


def twins(folder):
    """Score gut microbiomes in five folds; the peer gets its best k and seed."""
    X = load(folder, "twins")[0].toarray()
    folds = [(X[a], X[b]) for a, b in KFold(5, shuffle=True, random_state=0).split(X)]
    peer = max(
        np.mean([multinomial_mixture(*fold, k, seed) for fold in folds])
        for k in (1, 2, 4, 10, 20, 35, 50, 100)
        for seed in SEEDS
    )
    rows = []
    for cap in 10, 20, 50:
        models = [KSpikeMixtureEstimator(cap, random_state=s) for s in range(5)]
        counts = [model.fit(X).n_components_ for model in models]
        score = np.mean([models[0].fit(train).score(test) for train, test in folds])
        rows.append(
            {"cap": cap, "clusters": counts, "score": score, "multinomials": peer}
        )
    with patch("skmixture._clusters.refine._HEAVY_TAILS", 0):
        counts = [model.fit(X).n_components_ for model in models]
    rows.append({"cap": "50, without the least pseudo-count", "clusters": counts})
    report("clusters_twins", rows)


def wards_costs(clusters):
    inverses = 1 / (clusters.sizes + 1e-15)
    return merging_costs(clusters) / np.sqrt(np.add.outer(inverses, inverses))


def heuristics(folder):
    """Switch off one heuristic at a time; cells are NMI and ARI between seeds."""
    package = "skmixture._clusters."
    variants = {
        "all": nullcontext(),
        "no word weights": patch(package + "smoothing._LEAST_INFORMATION", 1),
        "no stray words": patch(package + "smoothing._STRAY_WORDS", 0),
        "Ward's rule": patch(package + "start.merging_costs", wards_costs),
        "no spare cells": patch(package + "start._count_cells", lambda k, _: k),
    }
    rows = [{"search": name} for name in variants]
    for corpus in "tweet", "searchsnippets", "stackoverflow", "banking77":
        X, labels = load(folder, corpus)
        for row, variant in zip(rows, variants.values(), strict=True):
            with variant:
                score, _, agreement = trial(spikes, X, len(set(labels)), labels, SEEDS)
            row[corpus] = f"{score:.3f}, {agreement:.2f}"
    report("clusters_heuristics", rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (steadiness, twins, heuristics)}
    for name in sys.argv[2:] or tables:
        tables[name](Path(sys.argv[1]))
