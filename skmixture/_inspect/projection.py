"""Unbiased topic proportions, and how far the topics that define them may be off."""

from typing import Any

import numpy as np
from scipy import sparse

from skmixture._inspect.reading import proportions_of, topics_in_use

_MAX_DOCUMENTS = 5000  # that are read to measure the information in one


def known_words(model: Any) -> np.ndarray:
    """Mark the columns that the model has seen; the others say nothing of topics."""
    return getattr(model, "word_counts_", model.components_).any(axis=0)


def known_topics(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Like `topics_in_use`, but with topics that sum to 1 over the known words."""
    topics, overall = topics_in_use(model)
    topics *= known_words(model)
    return topics / topics.sum(axis=1, keepdims=True), overall


def projector(topics: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """Return the words x topics matrix P with Φ P = I that adds the least noise.

    A document's word frequencies have the mean θΦ, so their product with P has the
    mean θ however few they are (LRSS §5). The diagonal of Φ P is under 1 for
    topics that are mixtures of others, which no P can tell apart.
    """
    ratios = (topics / np.maximum(overall, 1e-300)).T
    return ratios @ np.linalg.pinv(topics @ ratios, rtol=1e-10, hermitian=True)


def displacement_variances(model: Any, counts: sparse.csr_array) -> np.ndarray:
    """Return the variance of how far each fitted topic i lies toward each topic j.

    Only such errors, within the span of the topics, carry into projected
    proportions. The variance is the inverse of the Fisher information in the
    documents that were fitted, measured by the squared scores of these documents.
    """
    sample = counts[:: 1 + counts.shape[0] // _MAX_DOCUMENTS]
    word_topic = np.maximum(topics_in_use(model)[0].T, 1e-300, order="C")
    words = sample.data[:, None] / getattr(model, "word_size_", 1)
    information = np.zeros((word_topic.shape[1],) * 2)
    for row, proportions in enumerate(proportions_of(model, sample)):
        entries = slice(*sample.indptr[row : row + 2])
        values, table = words[entries], word_topic[sample.indices[entries]]
        responsibilities = table * proportions
        responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        # Each word is predicted from the others: judged with itself, it always fits.
        own = np.minimum(values, 1) * responsibilities
        others = np.maximum(proportions * (values.sum() + 1) - own, 1e-3)
        others *= values / (others * table).sum(axis=1, keepdims=True)
        scores = others.T @ table
        information += (scores - scores.diagonal()[:, None]) ** 2
    n_fitted = getattr(model, "effective_documents_", counts.shape[0])
    information *= n_fitted / sample.shape[0]
    np.fill_diagonal(information, np.inf)
    return 1 / (information + 1)  # no topic is further off than the next topic
