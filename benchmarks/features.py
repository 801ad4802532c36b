"""`L1SphericalBasis` as features for a classifier, beside tf-idf with TruncatedSVD.

Run as ``python -m benchmarks.features FOLDER [NAME:K ...]``, with a folder of NAME.npz
and NAME.labels.txt. In each of three folds, features are learned on the training rows,
and a logistic regression is trained on them. Each method gets the scaling that suits
it best: rows of unit length, columns of unit variance, or both.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from benchmarks._report import report, timed
from benchmarks._tasks import cases, load
from skmixture import L1SphericalBasis

CORPORA = ["20ng", "searchsnippets", "stackoverflow", "banking77", "tweet", "pbmc"]
SCALINGS = [
    [StandardScaler],
    [Normalizer, StandardScaler],
    [StandardScaler, Normalizer, StandardScaler],
]
MAX_TRAINING_ROWS = 4000  # of the classifier, which takes most of the time


def methods(k):
    return {
        "basis": L1SphericalBasis(k),
        "SVD": make_pipeline(TfidfTransformer(), TruncatedSVD(k, random_state=0)),
        "log SVD": make_pipeline(
            TfidfTransformer(sublinear_tf=True), TruncatedSVD(k, random_state=0)
        ),
    }


def judge(method, X, labels, train, test):
    """Return the seconds of a fit, and the accuracy under each scaling."""
    _, seconds = timed(partial(method.fit, X[train]))
    features, accuracies = method.transform(X), []
    train = np.random.default_rng(0).permutation(train)[:MAX_TRAINING_ROWS]
    for steps in SCALINGS:
        classifier = make_pipeline(
            *(Step() for Step in steps), LogisticRegression(C=0.1, tol=1e-3)
        )
        classifier.fit(features[train], labels[train])
        accuracies.append(classifier.score(features[test], labels[test]))
    return seconds, *accuracies


def compare(folder, name, k):
    X = load(folder, name).astype(float)
    labels = np.array((Path(folder) / f"{name}.labels.txt").read_text().splitlines())
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, labels))
    row = {"corpus": f"{name}, k={k}"}
    for label, method in methods(k).items():
        runs = np.array([judge(method, X, labels, *fold) for fold in folds])
        row[label] = runs[:, 1:].mean(axis=0).max()
        row[f"{label}: seconds"] = np.median(runs[:, 0])
    return row


def main(folder, *names):
    warnings.simplefilter("ignore")  # of classes with fewer rows than there are folds
    names = names or [f"{name}:{k}" for name in CORPORA for k in (20, 100)]
    report("features", [compare(folder, *case) for case in cases(names)])


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
