"""The marginal likelihood of a partition of the documents, against one cluster.

Each word deals its documents out to the clusters, in proportions drawn from a
Dirichlet whose mean is the clusters' shares of all words. The words' totals are taken
as given, so their frequencies need no prior and a word that occurs once says nothing.
The partition has the prior of a Chinese restaurant process.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

_CONCENTRATIONS = np.geomspace(1e-2, 1e4, 19)
_POWERS = (0.0, 0.5, 1.0)  # of a word's total; common words may be spread more evenly


class Partition(NamedTuple):
    """What each cluster holds.

    Attributes
    ----------
    table : csr_array of shape (n_clusters, n_words)
        The documents that have each word; repeats in a document are no evidence.
    sizes : ndarray of shape (n_clusters,)
        The number of documents.
    """

    table: sparse.csr_array
    sizes: np.ndarray

    def grouped(self, members: np.ndarray, groups: np.ndarray, n_groups: int) -> Self:
        """Add up clusters, each of `members` going to its entry in `groups`."""
        sums = sparse.csr_array(
            (np.ones(len(members)), (groups, members)), (n_groups, len(self.sizes))
        )
        return type(self)(sums @ self.table, sums @ self.sizes)


def weigh(partition: Partition, pairs: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log Bayes factor, and its rise if each pair of clusters were joined.

    The priors are those under which the partition is likeliest.
    """
    totals = partition.table.sum(axis=0)
    distinct, repeats = np.unique(totals[totals > 1], return_counts=True)
    cells = _Cells.of(partition, totals)

    def of_words(prior: tuple[float, float]) -> float:
        concentration, power = prior
        norms = _log_rising(concentration * distinct**power, distinct)
        return cells.scores(*prior).sum() - repeats @ norms

    priors = [(each, power) for each in _CONCENTRATIONS for power in _POWERS]
    by_words = np.array([of_words(prior) for prior in priors])
    by_sizes = np.count_nonzero(partition.sizes) * np.log(_CONCENTRATIONS)
    by_sizes -= _log_rising(_CONCENTRATIONS, partition.sizes.sum())
    prior, novelty = priors[by_words.argmax()], _CONCENTRATIONS[by_sizes.argmax()]

    def of_clusters(part: Partition) -> np.ndarray:
        seating = gammaln(np.maximum(part.sizes, 1)) + np.log(novelty) * (
            part.sizes > 0
        )
        return _Cells.of(part, totals).scores(*prior) + seating

    joined = partition.grouped(pairs.ravel(), np.arange(pairs.size) // 2, len(pairs))
    gains = of_clusters(joined) - of_clusters(partition)[pairs].sum(axis=1)
    orders = gammaln(np.maximum(partition.sizes, 1)).sum()
    return float(by_words.max() + by_sizes.max() + orders), gains


class _Cells(NamedTuple):
    """The distinct (cluster, count, word's total) among words that occur again."""

    clusters: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    repeats: np.ndarray
    shares: np.ndarray  # of all words, for each cluster

    @classmethod
    def of(cls, partition: Partition, totals: np.ndarray) -> Self:
        table = partition.table.tocoo()
        cells = np.array([table.row, table.data, totals[table.col]])
        cells = cells[:, cells[2] > 1]
        cells = cells[:, np.lexsort(cells)]
        firsts = np.flatnonzero(np.diff(cells, prepend=-1).any(axis=0))
        clusters, counts, word_totals = cells[:, firsts]
        repeats = np.diff(firsts, append=cells.shape[1])
        shares = partition.table.sum(axis=1) / totals.sum()
        return cls(clusters.astype(np.intp), counts, word_totals, repeats, shares)

    def scores(self, concentration: float, power: float) -> np.ndarray:
        """Return each cluster's term in the log Bayes factor."""
        shares = self.shares[self.clusters]
        terms = _log_rising(concentration * self.totals**power * shares, self.counts)
        terms -= self.counts * np.log(shares)
        return np.bincount(self.clusters, self.repeats * terms, len(self.shares))


def _log_rising(start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return gammaln(start + steps) - gammaln(start)
