"""Measures of quality for mixing measures and topic models."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from skmixture._data.products import log_likelihoods
from skmixture._data.rows import log_orderings, row_sums
from skmixture._data.thinning import halve
from skmixture._data.validate import check_number, make_generator
from skmixture._inspect.reading import in_use, proportions_of, read_input, topics_in_use
from skmixture._inspect.words import mean_npmi
from skmixture._mixing.measure import MixingMeasure

__all__ = [
    "coherence",
    "completion_perplexity",
    "completion_scorer",
    "novelty",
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
    model, _, counts = read_input(estimator, X)
    shown, hidden = halve(counts, make_generator(random_state))
    if (n_hidden := hidden.sum()) < 1e-9 * counts.sum() or not hidden.nnz:
        raise ValueError("No document has two words, so there is nothing to predict.")
    proportions, (topics, _) = proportions_of(model, shown), topics_in_use(model)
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
    ndarray of shape (n_components_in_use,)
        For each component in use, the mean over pairs of top words of their
        normalised pointwise mutual information: -1 if they never share a document,
        1 if they always do.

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
    model, _, counts = read_input(estimator, X)
    return mean_npmi(topics_in_use(model)[0], counts, n_words)


def novelty(model: Any, X: Any) -> np.ndarray:
    """Score rows by how poorly the components explain them, whatever their length.

    This is a log-likelihood ratio per word, of a source that knows no subjects
    against the model. The source draws half of its words as the whole corpus does,
    and half evenly from the vocabulary, since a new subject brings words that were
    rare so far.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted `KSpikeMixtureEstimator` or `SnapshotMixtureEstimator`, or a
        pipeline that ends in one.
    X : array-like or sparse matrix
        Documents, as `model.transform` takes them.

    Returns
    -------
    ndarray of shape (n_samples,)
        Nats per word. Above 0, the components are of no help in predicting the row.
        An empty row gets 0.

    Examples
    --------
    >>> from skmixture import KSpikeMixtureEstimator
    >>> from skmixture.metrics import novelty
    >>> X = [[5, 4, 0, 0, 0], [4, 6, 0, 0, 0], [0, 0, 3, 6, 0], [0, 0, 5, 5, 0]]
    >>> model = KSpikeMixtureEstimator(2).fit(X)
    >>> novelty(model, [[3, 3, 0, 0, 0], [3, 0, 3, 0, 0], [0, 0, 0, 0, 6]]) > 0
    array([False,  True,  True])
    """
    model, rows, counts = read_input(model, X)
    if not hasattr(model, "score_samples"):
        raise TypeError(
            f"{type(model).__name__} has no score_samples, so it cannot judge single "
            "rows. Pass a KSpikeMixtureEstimator or a SnapshotMixtureEstimator."
        )
    topics, overall = topics_in_use(model)
    by_source = counts @ np.log((overall + 1 / len(overall)) / 2)
    if hasattr(model, "predict_proba"):
        # Clusters' own scores reward a row for repeating its words, whatever they are.
        joint = counts @ np.log(topics).T + np.log(model.weights_[in_use(model)])
        best = joint.max(axis=1)  # several times sooner than scipy's logsumexp
        by_model = best + np.log(np.exp(joint - best[:, None]).sum(axis=1))
    else:
        by_model = model.score_samples(rows) - log_orderings(counts)
    lengths = row_sums(counts)
    return np.divide(by_source - by_model, lengths, out=lengths, where=lengths > 0)
