"""How well `novelty` finds unfitted classes, and `component_linkage` families.

Run as ``python -m benchmarks.novelty FOLDER``. The folder holds NAME.npz and
NAME.labels.txt for each of `CORPORA`.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import spearmanr
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score

from benchmarks._report import report
from skmixture import (
    KSpikeMixtureEstimator,
    SnapshotMixtureEstimator,
    component_linkage,
)
from skmixture.metrics import novelty

CORPORA = [
    "clinc",
    "banking77",
    "stackoverflow",
    "20ng",
    "searchsnippets",
    "googlenews_t",
]


def load(folder, name):
    labels = (folder / f"{name}.labels.txt").read_text("utf-8").splitlines()
    return sparse.csr_matrix(sparse.load_npz(folder / f"{name}.npz")), np.array(labels)


def detect(folder, name, Estimator, seed=0):
    """Fit half of the known rows. The new are out of scope, or a fifth of classes."""
    (X, labels), rng = load(folder, name), np.random.default_rng(seed)
    classes = rng.permutation(np.unique(labels))
    new = np.isin(labels, "oos" if "oos" in classes else classes[: len(classes) // 5])
    train = ~new & (rng.random(len(new)) < 0.5)
    model = Estimator(len(set(labels[train]))).fit(X[train])
    one = KSpikeMixtureEstimator(1).fit(X[train])
    test, new = X[~train], new[~train]
    lengths, own = np.ravel(test.sum(axis=1)), model.score_samples(test)
    scores = {
        "novelty": novelty(model, test),
        "score": -own,
        "less one cluster": one.score_samples(test) - own,
    }
    return {
        "corpus": name,
        "model": Estimator.__name__.removesuffix("MixtureEstimator"),
        **{key: roc_auc_score(new, values) for key, values in scores.items()},
        "with length": spearmanr(scores["novelty"][~new], lengths[~new])[0],
    }


def coarsen(folder, name):
    """Cut a tree of three clusters a class into as many groups as there are classes."""
    X, labels = load(folder, name)
    k = len(set(labels))
    model = KSpikeMixtureEstimator(3 * k).fit(X)
    used, leaves = np.unique(model.labels_, return_inverse=True)
    trees = {
        "component_linkage": component_linkage(model),
        "Ward, Hellinger": linkage(np.sqrt(model.components_[used]), "ward"),
        "average, cosine": linkage(model.components_[used], "average", "cosine"),
    }
    return {"corpus": name} | {
        key: normalized_mutual_info_score(labels, fcluster(tree, k, "maxclust")[leaves])
        for key, tree in trees.items()
    }


def main(folder):
    folder = Path(folder)
    cases = [(name, KSpikeMixtureEstimator) for name in CORPORA]
    cases += [("clinc", KSpikeMixtureEstimator, seed) for seed in (1, 2)]
    cases += [(name, SnapshotMixtureEstimator) for name in ("clinc", "20ng")]
    report("novelty", [detect(folder, *case) for case in cases])
    report("linkage", [coarsen(folder, name) for name in CORPORA[2:5]])


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
