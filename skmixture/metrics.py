"""Measures of quality for mixing measures and topic models."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from skmixture._data.products import log_likelihoods
from skmixture._data.thinning import halve
from skmixture._data.validate import check_counts, check_number, make_generator
from skmixture._inspect.words import largest, split_pipeline, topics_of
from skmixture._mixing.measure import MixingMeasure

__all__ = [
    "coherence",
    "completion_perplexity",
    "completion_scorer",
    "transport_distance",
]

_MAX_PAIRS = 10**8
_OPTIMAL = 1  # POT's result code


def transport_distance(a: MixingMeasure, b: MixingMeasure) -> float:
    """Compute the exact earth mover's distance of two measures, with L1 as the cost.

    Parameters
    ----------
    a, b : MixingMeasure
        Over the same vocabulary, with at most 10⁸ pairs of atoms.

    Returns
    -------
    float
        Between 0 and 2. For coins it is twice the distance between the biases.

    Examples
    --------
    >>> from skmixture import MixingMeasure
    >>> from skmixture.metrics import transport_distance
    >>> fair = MixingMeasure([[0.5, 0.5]])
    >>> transport_distance(fair, MixingMeasure([[1.0, 0.0], [0.5, 0.5]]))
    0.5
    """
    import ot  # slow to import, and needed only here

    if not (isinstance(a, MixingMeasure) and isinstance(b, MixingMeasure)):
        raise TypeError(
            "Pass two MixingMeasures, such as an estimator's mixing_measure_."
        )
    if a.n_words != b.n_words:
        raise ValueError(f"The measures have {a.n_words} and {b.n_words} words.")
    if a.n_words == 2:
        heads = (a.atoms[:, 0], b.atoms[:, 0])
        return 2 * float(ot.wasserstein_1d(*heads, a.weights, b.weights))
    if (n_pairs := len(a.weights) * len(b.weights)) > _MAX_PAIRS:
        raise ValueError(
            f"The measures have {n_pairs} pairs of atoms; the limit is {_MAX_PAIRS}. "
            "Compare samples of them instead."
        )
    cost = np.empty((len(a.weights), len(b.weights)))
    for rows in a.chunks():
        atoms = a.build(rows)
        for columns in b.chunks():
            cost[rows, columns] = cdist(atoms, b.build(columns), "cityblock")
    distance, log = ot.emd2(a.weights, b.weights, cost, numItermax=10**9, log=True)
    if log["result_code"] != _OPTIMAL:
        raise RuntimeError(f"The transport problem was not solved: {log['warning']}")
    return float(distance)


def _model_and_counts(
    estimator: Any, X: Any
) -> tuple[Any, np.ndarray, sparse.csr_array]:
    before, model = split_pipeline(estimator)
    X = X if before is None else before.transform(X)
    counts, topics = check_counts(X), topics_of(model)
    if counts.shape[1] != topics.shape[1]:
        raise ValueError(
            f"X has {counts.shape[1]} words, but the model has {topics.shape[1]}."
        )
    names = getattr(model, "feature_names_in_", None)
    if names is not None and list(getattr(X, "columns", names)) != list(names):
        raise ValueError("The columns of X are not those that were fitted, in order.")
    return model, topics, counts


def completion_perplexity(estimator: Any, X: Any, *, random_state: Any = 0) -> float:
    """Infer from a random half of each document's words, and predict the other half.

    Unlike a model's own bound, this compares fairly between libraries.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted model with `components_` and `transform`, or a pipeline that ends
        in one.
    X : array-like or sparse matrix
        Held-out documents, as `estimator.transform` takes them.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the split.

    Returns
    -------
    float
        Perplexity per predicted word; lower is better.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_blocks
    >>> from skmixture.metrics import completion_perplexity
    >>> X, _ = make_blocks()
    >>> model = SnapshotMixtureEstimator(3).fit(X[:200])
    >>> round(completion_perplexity(model, X[200:]))  # ten words in a block
    10
    """
    model, topics, counts = _model_and_counts(estimator, X)
    shown, hidden = halve(counts, make_generator(random_state))
    if (n_hidden := hidden.sum()) < 1e-9 * counts.sum() or not hidden.nnz:
        raise ValueError("No document has two words, so there is nothing to predict.")
    with warnings.catch_warnings():  # the columns were checked by name above
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        proportions = np.array(model.transform(shown), float)
    proportions[~proportions.any(axis=1)] = 1
    proportions /= proportions.sum(axis=1, keepdims=True)
    log_probability = log_likelihoods(hidden, proportions, topics.T).sum()
    return float(np.exp(-log_probability / n_hidden))


def completion_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score by `completion_perplexity`, negated, for the `scoring` of a search.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted topic model.
    X : array-like or sparse matrix
        Held-out documents.
    y : None
        Ignored.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_blocks
    >>> from skmixture.metrics import completion_scorer
    >>> grid = {"n_components": [1, 2, 3]}
    >>> model = SnapshotMixtureEstimator()
    >>> search = GridSearchCV(model, grid, scoring=completion_scorer)
    >>> search.fit(make_blocks()[0]).best_params_
    {'n_components': 3}
    """
    return -completion_perplexity(estimator, X)


def coherence(estimator: Any, X: Any, n_words: int = 10) -> np.ndarray:
    """Measure how often each topic's top words occur together, by NPMI.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted model with `components_`, or a pipeline that ends in one.
    X : array-like or sparse matrix
        The documents in which to count, as `estimator.transform` takes them.
    n_words : int, default=10
        How many top words of each topic.

    Returns
    -------
    ndarray of shape (n_components,)
        The mean, over pairs of top words, of their normalised pointwise mutual
        information: -1 if they never share a document, 1 if they always do.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_blocks
    >>> from skmixture.metrics import coherence
    >>> X, _ = make_blocks()
    >>> coherence(SnapshotMixtureEstimator(3).fit(X), X).round(1)
    array([0.9, 0.9, 0.9])
    """
    check_number(n_words, "n_words", 2, whole=True)
    _, topics, counts = _model_and_counts(estimator, X)
    best = largest(topics, n_words)
    words, places = np.unique(best, return_inverse=True)
    occurs = counts[:, words].sign().tocsc()
    pairs = np.triu_indices(best.shape[1], 1)
    scores = []
    for columns in places.reshape(best.shape):
        chosen = occurs[:, columns]
        together = (chosen.T @ chosen).toarray() / counts.shape[0]
        joint, apart = together[pairs], np.outer(*[together.diagonal()] * 2)[pairs]
        npmi = np.where(joint > 0, 1.0, -1.0)
        some = (joint > 0) & (joint < 1)
        npmi[some] = np.log(apart[some]) / np.log(joint[some]) - 1
        scores.append(npmi.mean())
    return np.array(scores)
