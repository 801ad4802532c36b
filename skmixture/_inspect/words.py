"""Reading a fitted model: its best words and documents."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmixture._data.validate import check_number


def split_pipeline(estimator: Any) -> tuple[Pipeline | None, Any]:
    """Return the steps before a fitted model, if any, and the model itself."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    steps = []
    while isinstance(estimator, Pipeline):
        steps += estimator.steps[:-1]
        estimator = estimator[-1]
    check_is_fitted(estimator, "components_")
    steps = [
        (str(i), step) for i, (_, step) in enumerate(steps) if step not in _SKIPPED
    ]
    return (Pipeline(steps) if steps else None), estimator


_SKIPPED = (None, "passthrough")


def topics_of(model: Any) -> np.ndarray:
    """Return a model's `components_` as distributions."""
    components = np.asarray(model.components_, float)
    if components.min() < 0:
        raise ValueError(
            f"The components of {type(model).__name__} have negative values, so they "
            "are not topics. Pass a fitted mixture estimator or topic model."
        )
    return components / np.maximum(components.sum(axis=1, keepdims=True), 1e-300)


def topic_weights(model: Any) -> np.ndarray:
    """Return how much of the corpus each row of `components_` accounts for."""
    if hasattr(model, "biases_"):  # a coin model's weights are those of its atoms
        return model.weights_ @ model.mixing_measure_.coordinates
    return (
        model.weights_ if hasattr(model, "weights_") else model.components_.sum(axis=1)
    )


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
    """Return each topic's top words, and their probabilities."""
    check_number(n_words, "n_words", 1, whole=True)
    check_number(relevance, "relevance", 0, 1)
    before, model = split_pipeline(estimator)
    topics = scores = topics_of(model)
    if relevance < 1:
        overall = np.average(topics, axis=0, weights=topic_weights(model))
        scores = topics / np.maximum(overall, 1e-300) ** (1 - relevance)
    if vocabulary is None and before is not None:
        try:
            vocabulary = before.get_feature_names_out()
        except AttributeError as error:
            raise ValueError(
                "The pipeline does not name its words; pass vocabulary."
            ) from error
    elif vocabulary is None:
        vocabulary = getattr(model, "feature_names_in_", np.arange(topics.shape[1]))
    elif isinstance(vocabulary, dict):
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    names = np.asarray(vocabulary, dtype=object)
    if names.shape != topics.shape[1:]:
        raise ValueError(
            f"vocabulary has {names.size} words, but the model has {topics.shape[1]}."
        )
    best = largest(scores, n_words)
    return names[best], np.take_along_axis(topics, best, axis=1)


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
        The words, or a vectoriser's `vocabulary_`. By default the pipeline's, else
        the columns of the DataFrame that was fitted, else column numbers.
    n_words : int, default=10
        How many words for each topic.
    relevance : float, default=1.0
        1 ranks by probability in the topic, 0 by its ratio to the probability
        overall. About 0.6 hides words that are common everywhere.

    Returns
    -------
    list of lists
        The words of each topic, best first.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator, top_words
    >>> X = [[9, 4, 0, 0], [8, 5, 0, 0], [9, 5, 0, 0], [0, 0, 3, 9], [0, 0, 4, 8]]
    >>> model = SnapshotMixtureEstimator(2).fit(X)
    >>> top_words(model, ["cat", "dog", "bond", "stock"], n_words=2)
    [['cat', 'dog'], ['stock', 'bond']]
    """
    return rank_words(estimator, vocabulary, n_words, relevance)[0].tolist()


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
    ndarray of shape (n_components, n_documents)
        Positions in X, best first.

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
    return largest(np.asarray(estimator.transform(X)).T, n_documents)
