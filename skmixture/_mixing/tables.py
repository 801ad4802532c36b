"""What the kernels of mixed documents take and give."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skmixture._core.simd import padded

NEVER = -1e30  # the log-weight of padding


class Words(NamedTuple):
    """Topic k emits word w with probability (counts[w, k] + prior) * scale[k].

    `own` is how many times the rows themselves are in `counts`, to be left out.
    Arrays are padded float32, and `scale` is zero in the padding.
    """

    counts: np.ndarray
    scale: np.ndarray
    prior: float
    own: float

    @classmethod
    def of(
        cls, counts: np.ndarray, totals: np.ndarray, prior: float, own: float
    ) -> Self:
        """Describe padded counts, whose `totals` include the prior."""
        return cls(counts, padded(1 / totals, np.float32), float(prior), float(own))

    @classmethod
    def fixed(cls, word_topic: np.ndarray) -> Self:
        """Describe columns of probabilities that the rows did not help to fit."""
        ones = np.ones(word_topic.shape[1])
        return cls.of(padded(word_topic, np.float32), ones, 1e-20, 0)


class Components(NamedTuple):
    """A mixture of Dirichlets in padded float32; the first is always tried."""

    alphas: np.ndarray  # components x topics
    precisions: np.ndarray
    log_weights: np.ndarray
    likeness: np.ndarray  # topics x components

    @classmethod
    def of(cls, alphas: np.ndarray, weights: np.ndarray) -> Self:
        precisions = alphas.sum(axis=1)
        means = alphas / precisions[:, None]
        log_weights = padded(np.log(np.maximum(weights, 1e-30)), np.float32)
        log_weights[len(weights) :] = NEVER
        likeness = np.log(means + 0.1 * means[0]).T
        table, precisions, likeness = (
            padded(part, np.float32) for part in (alphas, precisions, likeness)
        )
        return cls(table, precisions, log_weights, likeness)


class Effort(NamedTuple):
    """How hard to work on a row.

    At most `max_words` are filtered. Trying ends when the last few components hold
    under `tail` of the evidence, but not before `least` components x topics: few
    topics are cheap, and their narrow kinds hard to rank. Statistics are added in
    units of at least `grain` documents.
    """

    max_words: int
    tail: float
    least: int = 0
    grain: float = 0.0
    scored: bool = False


class Rows(NamedTuple):
    """Count rows as kernels take them; without `weights`, nothing is learned."""

    starts: np.ndarray
    words: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, counts: sparse.csr_array, weights: np.ndarray | None) -> Self:
        weights = np.zeros(0) if weights is None else weights
        return cls(counts.indptr, counts.indices, counts.data, weights)


class Evidence(NamedTuple):
    """What `weigh` found.

    Attributes
    ----------
    alphas : ndarray of shape (n_rows, width)
        Each row's blend of the components, such that (blend + counts), normalised, is
        about its posterior mean.
    means : ndarray of shape (n_rows, n_topics)
        The posterior mean, given the filtered words.
    log_evidence : ndarray of shape (n_rows,)
        Of each row's words in one fixed order, if `Effort.scored`. Those past the
        filtered ones are scored at the proportions that the row came with, less
        Schwarz's penalty for these.
    draws : ndarray of shape (n_components, width)
        The expected number of words that took their topic afresh from α, and not from
        an earlier word: the tables of the Chinese restaurant.
    sums : ndarray of shape (n_components, 3)
        Responsibility; and weighted by it, the score of log s and its square. All of
        a row counts for the first component in `draws` and in the last two.
    """

    alphas: np.ndarray
    means: np.ndarray
    log_evidence: np.ndarray
    draws: np.ndarray
    sums: np.ndarray
