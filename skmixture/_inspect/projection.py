"""Unbiased topic proportions, and how far the topics that define them may be off."""

from typing import Any

import numpy as np
from scipy import sparse

from skmixture._inspect.reading import in_use, topics_in_use

_MAX_DOCUMENTS = 5000  # that are read to measure the information in one


def known_words(model: Any) -> np.ndarray:
    """Mark the columns that the model has seen; the others say nothing of topics."""
    return getattr(model, "word_counts_", model.components_).any(axis=0)


def projector(model: Any) -> np.ndarray:
    """Return the words x topics matrix P with Φ P = I that adds the least noise.

    A document's word frequencies have the mean θΦ, so their product with P has the
    mean θ however few they are (LRSS §5). Its rows sum to 1 over the known words.
    """
    topics, overall = topics_in_use(model)
    topics = topics * known_words(model)
    topics /= topics.sum(axis=1, keepdims=True)
    ratios = (topics / np.maximum(overall, 1e-300)).T
    gram = topics @ ratios
    if np.linalg.matrix_rank(gram, hermitian=True, rtol=1e-10) < len(gram):
        raise ValueError(
            "Some topics are mixtures of the others, so words cannot tell their "
            "proportions apart. Fit fewer topics."
        )
    return np.linalg.solve(gram, ratios.T).T


def displacement_variances(
    model: Any, counts: sparse.csr_array, proportions: np.ndarray
) -> np.ndarray:
    """Return the variance of how far each fitted topic i lies toward each topic j.

    Only such errors, within the span of the topics, carry into projected
    proportions. The variance is the inverse of the Fisher information in the words
    that were fitted, measured by the squared scores of these documents.
    """
    word_topic = np.ascontiguousarray(topics_in_use(model)[0].T)
    k, n_words = word_topic.shape[1], 0.0
    information = np.zeros((k, k))
    for row in range(0, counts.shape[0], 1 + counts.shape[0] // _MAX_DOCUMENTS):
        entries = slice(*counts.indptr[row : row + 2])
        values, table = counts.data[entries, None], word_topic[counts.indices[entries]]
        table = np.maximum(table, 1e-300)
        responsibilities = table * proportions[row]
        responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        # Each word is predicted from the others: judged with itself, it always fits.
        others = proportions[row] * (values.sum() + 1)
        others = np.maximum(others - np.minimum(values, 1) * responsibilities, 1e-3)
        others *= values / (others * table).sum(axis=1, keepdims=True)
        scores = others.T @ table
        information += (scores - scores.diagonal()[:, None]) ** 2
        n_words += values.sum()
    fitted = (
        model.word_counts_[in_use(model)] if hasattr(model, "word_counts_") else counts
    )
    information *= fitted.sum() / n_words
    np.fill_diagonal(information, np.inf)
    return 1 / (information + 1)  # no topic is further off than the next topic
