"""Reading a fitted model: its best words and documents."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skmixture._data.validate import check_number
from skmixture._inspect.reading import (
    given_names,
    in_use,
    split_pipeline,
    topics_in_use,
    topics_of,
    unwrap,
    word_names,
)

_TELLING = 0.6  # the relevance at which Sievert and Shirley's readers did best


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """Index the largest scores of each row, falling, with ties in order."""
    cuts = np.partition(scores, -min(count, scores.shape[1]))[
        :, -min(count, scores.shape[1])
    ]
    best = []
    for row, cut in zip(scores, cuts, strict=True):
        (contenders,) = np.nonzero(row >= cut)
        best.append(contenders[np.argsort(-row[contenders], kind="stable")[:count]])
    return np.array(best)


def rank_words(
    estimator: Any, vocabulary: Any, n_words: int, relevance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the top words of every row of `components_`, and their probabilities."""
    check_number(n_words, "n_words", 1, whole=True)
    check_number(relevance, "relevance", 0, 1)
    before, model = split_pipeline(estimator)
    topics = scores = topics_of(model)
    if relevance < 1:
        scores = topics / np.maximum(topics_in_use(model)[1], 1e-300) ** (1 - relevance)
    names = word_names(estimator, vocabulary)
    if names is None and before is not None:
        raise ValueError("The pipeline does not name its words; pass vocabulary.")
    best = largest(scores, n_words)
    words = best.astype(object) if names is None else names[best]
    return words, np.take_along_axis(topics, best, axis=1)


def topic_names(estimator: Any, vocabulary: Any = None) -> list[str]:
    """Name each component in use as the user did, or by its number and best words."""
    _, model = split_pipeline(estimator)
    given, used = given_names(model), in_use(model)
    if (names := word_names(estimator, vocabulary)) is None:
        return [given.get(j, f"Topic {j}") for j in used]
    words, _ = rank_words(model, names, 3, _TELLING)
    return [given.get(j, f"{j}: {', '.join(map(str, words[j]))}") for j in used]


def mean_npmi(topics: np.ndarray, counts: sparse.csr_array, n_words: int) -> np.ndarray:
    """Average the NPMI in documents over the pairs of each topic's top words."""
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


def top_words(
    estimator: Any,
    vocabulary: ArrayLike | dict[str, int] | None = None,
    n_words: int = 10,
    relevance: float = 1.0,
) -> list[list]:
    """List the words that best describe each topic.

    Parameters
    ----------
    estimator : estimator, Pipeline or fitted search
        A fitted model with `components_`, or a pipeline that ends in one.
    vocabulary : array-like of shape (n_features,) or dict, default=None
        The words, or a vectoriser's `vocabulary_`. By default the model's own
        `vocabulary`, the pipeline's, the columns of the DataFrame that was fitted,
        or else column numbers.
    n_words : int, default=10
        How many words for each topic.
    relevance : float, default=1.0
        1 ranks by probability in the topic, 0 by its ratio to the probability
        overall. About 0.6 hides words that are common everywhere.

    Returns
    -------
    list of lists
        Item j has the words of component j, best first. The list ends at the last
        component in use, and an unused one before that has no words.

    References
    ----------
    Sievert and Shirley (2014), "LDAvis: a method for visualizing and interpreting
    topics", which defines relevance.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator, top_words
    >>> X = [[9, 4, 0, 0], [8, 5, 0, 0], [9, 5, 0, 0], [0, 0, 3, 9], [0, 0, 4, 8]]
    >>> model = SnapshotMixtureEstimator(2).fit(X)
    >>> top_words(model, ["cat", "dog", "bond", "stock"], n_words=2)
    [['cat', 'dog'], ['stock', 'bond']]
    """
    words, _ = rank_words(estimator, vocabulary, n_words, relevance)
    used = in_use(split_pipeline(estimator)[1])
    return [words[j].tolist() if j in used else [] for j in range(used[-1] + 1)]


def top_documents(estimator: Any, X: Any, n_documents: int = 10) -> np.ndarray:
    """Find the documents that belong most to each topic.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted model with `transform`, or a pipeline that ends in one.
    X : array-like or sparse matrix
        Documents, as `estimator.transform` takes them.
    n_documents : int, default=10
        How many documents for each topic.

    Returns
    -------
    ndarray of shape (n_topics, n_documents)
        Row j has positions in X for component j, best first. The rows end at the
        last component in use, and an unused one before that is filled with -1.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator, top_documents
    >>> X = [[9, 4, 0, 0], [8, 5, 0, 0], [9, 5, 0, 0], [0, 0, 3, 9], [0, 0, 4, 8]]
    >>> model = SnapshotMixtureEstimator(2).fit(X)
    >>> top_documents(model, [[0, 0, 5, 5], [5, 5, 0, 0]], n_documents=1)
    array([[1],
           [0]])
    """
    check_number(n_documents, "n_documents", 1, whole=True)
    scores, (_, model) = np.asarray(estimator.transform(X)).T, unwrap(estimator)
    used = in_use(model) if hasattr(model, "components_") else np.arange(len(scores))
    best = largest(scores[: used[-1] + 1], n_documents)
    best[np.setdiff1d(np.arange(len(best)), used)] = -1
    return best
