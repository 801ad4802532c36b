"""Whether `topic_stability` tells true topics from surplus ones, and what it costs.

Run as ``python -m benchmarks.stability FOLDER [separation] [timing]``; with no table
named, both are made. The folder holds poliblog.npz and searchsnippets.npz.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from benchmarks._report import report, timed
from benchmarks.effects import Case, partners, simulate
from skmixture import SnapshotMixtureEstimator, topic_stability

CASES = [
    (Case(50, n_documents=2000), 8),
    (Case(10, n_documents=2000), 8),
    (Case(30, "sparse", n_documents=2000), 10),
    (Case(100, k=10, n_documents=1000), 13),
]


def separation(_, n_runs=3):
    """A fitted topic is true if it is the partner of a true one."""
    for case, k in CASES:
        scores, true = np.zeros((n_runs, k)), np.zeros((n_runs, k), bool)
        for seed in range(n_runs):
            X, _, topics, *_ = simulate(case, seed)
            model = SnapshotMixtureEstimator(k).fit(X)
            scores[seed] = topic_stability(model, X)
            true[seed, partners(topics, model.components_)] = True
        yield {
            "case": f"{case.k} {case.topics} topics, {case.words} words, k={k}",
            "true": scores[true].mean(),
            "least true": scores[true].min(),
            "surplus": scores[~true].mean(),
            "most surplus": scores[~true].max(),
            "auc": np.mean(list(map(roc_auc_score, true, scores))),
        }


def separate_fits(model, X):
    """Fit ten bootstrap resamples."""
    for rows in np.random.default_rng(0).integers(X.shape[0], size=(10, X.shape[0])):
        clone(model).fit(X[rows])


def timing(folder):
    corpora = {"simulated": (simulate(CASES[0][0], 0)[0], 8)}
    for name in ("searchsnippets", "poliblog"):
        corpora[name] = sparse.csr_matrix(sparse.load_npz(folder / f"{name}.npz")), 20
    for name, (X, k) in corpora.items():
        model = SnapshotMixtureEstimator(k).fit(X)
        ours, theirs = (
            timed(partial(f, model, X))[1] for f in (topic_stability, separate_fits)
        )
        yield {
            "corpus": name,
            "stability": ours,
            "ten fits": theirs,
            "ratio": ours / theirs,
        }


def main(folder, *names):
    for table in (separation, timing):
        if not names or table.__name__ in names:
            report(f"stability_{table.__name__}", table(Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
