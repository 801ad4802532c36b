"""How alike components are: between two models, and within one."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform

from skmixture._inspect.reading import (
    split_pipeline,
    topic_column,
    topics_in_use,
    word_names,
)


def directions(topics: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """Return unit vectors of what each topic has more of than its corpus does.

    Square roots even out the noise of common and rare words, and taking the corpus
    away removes the words that all topics share.
    """
    excess = np.maximum(np.sqrt(topics) - np.sqrt(overall), 0)
    # A lone topic is the corpus, and has only its own words to go by.
    excess = np.where(excess.max(axis=1, keepdims=True) > 1e-9, excess, np.sqrt(topics))
    return excess / np.maximum(np.linalg.norm(excess, axis=1, keepdims=True), 1e-300)


def directions_of(model: Any) -> np.ndarray:
    """Return the `directions` of a fitted model's components in use."""
    return directions(*topics_in_use(model))


def pair_up(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair rows one to one for the greatest total cosine; return them and theirs."""
    cosines = np.minimum(a @ b.T, 1)
    rows, columns = linear_sum_assignment(cosines, maximize=True)
    return rows, columns, cosines[rows, columns]


def match_topics(a: Any, b: Any) -> dict[str, np.ndarray]:
    """Pair the topics of two models one to one, for the greatest total similarity.

    The similarity of two topics is the cosine between their vectors
    max(√topic - √corpus, 0), so words that every topic uses do not count.

    Parameters
    ----------
    a, b : estimator or Pipeline
        Fitted models with `components_`, or pipelines that end in one. If both name
        their words the vocabularies may differ; otherwise they must be the same.

    Returns
    -------
    dict of equal-length columns
        A row for each pair, in the order of a's topics. `topic_a` and `topic_b` are
        as in `topic_table`, and `similarity` runs from 0, for nothing in common, to
        1. If one model has more topics in use, some of them are left out.

    Examples
    --------
    >>> from skmixture import KSpikeMixtureEstimator, SnapshotMixtureEstimator
    >>> from skmixture import match_topics
    >>> from skmixture.datasets import make_blocks
    >>> X, _ = make_blocks()
    >>> a, b = SnapshotMixtureEstimator(3).fit(X), KSpikeMixtureEstimator(3).fit(X)
    >>> match_topics(a, b)["similarity"].round(1)
    array([1., 1., 1.])
    """
    (_, first), (_, second) = split_pipeline(a), split_pipeline(b)
    left, right = directions_of(first), directions_of(second)
    words_a, words_b = word_names(a), word_names(b)
    if words_a is None or words_b is None:
        if left.shape[1] != right.shape[1]:
            raise ValueError(
                f"The models have {left.shape[1]} and {right.shape[1]} words. To match "
                "across vocabularies, pass pipelines or models that name their words."
            )
    elif not np.array_equal(words_a, words_b):
        _, in_a, in_b = np.intersect1d(words_a, words_b, return_indices=True)
        if not len(in_a):
            raise ValueError("The two models' vocabularies have no word in common.")
        left, right = left[:, in_a], right[:, in_b]
    rows, columns, similarity = pair_up(left, right)
    return {
        "topic_a": topic_column(first)[rows],
        "topic_b": topic_column(second)[columns],
        "similarity": similarity,
    }


def component_linkage(model: Any) -> np.ndarray:
    """Join the topics or clusters in use into a tree, the most alike first.

    This is Ward's method on the unit vectors that `match_topics` compares, so two
    components of similarity s join at the height √(2 - 2s).

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted model with `components_`, or a pipeline that ends in one.

    Returns
    -------
    ndarray of shape (n_components_in_use - 1, 4)
        A linkage for scipy's `dendrogram` and `fcluster`. Leaf i is row i of
        `topic_table`.

    Examples
    --------
    >>> from scipy.cluster.hierarchy import fcluster
    >>> from skmixture import KSpikeMixtureEstimator, component_linkage
    >>> X = [[9, 9, 0, 0, 0]] * 9 + [[9, 0, 9, 0, 0]] * 8 + [[0, 0, 0, 9, 9]] * 7
    >>> tree = component_linkage(KSpikeMixtureEstimator(3).fit(X))
    >>> fcluster(tree, tree[0, 2], "distance").tolist()
    [1, 1, 2]
    """
    vectors = directions_of(split_pipeline(model)[1])
    if len(vectors) < 2:
        raise ValueError("The model has one component in use; a tree needs two.")
    squares = squareform(2 - 2 * vectors @ vectors.T, checks=False)
    return linkage(np.sqrt(np.maximum(squares, 0)), "ward")
