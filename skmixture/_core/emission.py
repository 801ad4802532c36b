"""Words given a component: smoothed counts, over the words that were seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skmixture._core.persist import Value
from skmixture._data.rows import row_sums


@dataclass(frozen=True, eq=False)
class Multinomials(Value):
    """Component j emits word w with probability ∝ counts[w, j] + prior.

    Words that were never seen share one small mass, at most the Good-Turing
    estimate. Only the words seen and the components in use take memory.

    Attributes
    ----------
    counts : float32 ndarray of shape (n_seen, n_used)
        Expected counts, word by word in memory, since every use gathers a few words.
    prior : float
        The pseudo-count.
    vocabulary : ndarray of shape (n_seen,)
        The column of X for each word, rising.
    slots : ndarray of shape (n_used,)
        The row of `components` for each component in use.
    n_features, n_components : int
        The shape of `components`.
    """

    counts: np.ndarray
    prior: float
    vocabulary: np.ndarray
    slots: np.ndarray
    n_features: int
    n_components: int

    def compacted(self) -> Self:
        """Drop the words that have no counts, and make the table contiguous."""
        counts = np.ascontiguousarray(self.counts, np.float32)
        seen = counts @ np.ones(counts.shape[1], np.float32) > 0
        if seen.all():
            return replace(self, counts=counts)
        return replace(self, counts=counts[seen], vocabulary=self.vocabulary[seen])

    @cached_property
    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        """The total of each word, and that of each component."""
        by_word, sizes = (
            np.einsum(sums, self.counts, dtype=float) for sums in ("ij->i", "ij->j")
        )
        return by_word, sizes

    @cached_property
    def unseen_mass(self) -> float:
        """The probability, in every component, of all the words never seen."""
        by_word, sizes = self.margins
        n_unseen, n_rare = self.n_features - len(by_word), 1 + (by_word < 1.5).sum()
        odds = min(self.prior * n_unseen * (sizes > 0).sum(), n_rare) / sizes.sum()
        return min(odds / (1 + odds), 0.5)

    @property
    def unseen_probability(self) -> float:
        """The probability of one word never seen."""
        return self.unseen_mass / max(self.n_features - len(self.vocabulary), 1)

    @cached_property
    def norms(self) -> np.ndarray:
        """What each component's counts, with the prior added, are divided by."""
        return self._norms(self.margins[1])

    def _norms(self, sizes: np.ndarray) -> np.ndarray:
        return (sizes + len(self.counts) * self.prior) / (1 - self.unseen_mass)

    def probabilities(self, words: np.ndarray | None = None) -> np.ndarray:
        """Return words x components in use, for positions in `vocabulary`."""
        counts = self.counts if words is None else self.counts.take(words, axis=0)
        table = np.add(counts, self.prior, dtype=float)
        table *= 1 / self.norms
        return table

    def log_unseen(self, rows: sparse.csr_array, known: sparse.csr_array) -> np.ndarray:
        """Return each row's log-probability of the words that are not in `known`."""
        if known.nnz == rows.nnz:
            return np.zeros(rows.shape[0])
        return (row_sums(rows) - row_sums(known)) * np.log(self.unseen_probability)

    def in_slots(self, values: np.ndarray) -> np.ndarray:
        """Spread the last axis, over components in use, among all; the rest are 0."""
        wide = np.zeros((*values.shape[:-1], self.n_components), values.dtype)
        leading = (self.slots == np.arange(len(self.slots))).all()
        wide[..., slice(len(self.slots)) if leading else self.slots] = values
        return wide

    @cached_property
    def components(self) -> np.ndarray:
        """All distributions over all columns; an unused one is that of the corpus."""
        by_word = self.margins[0]
        table = np.full((self.n_features, self.n_components), self.unseen_probability)
        table[self.vocabulary] = (by_word[:, None] + self.prior) / self._norms(
            by_word.sum()
        )
        table[np.ix_(self.vocabulary, self.slots)] = self.probabilities()
        return table.T

    @cached_property
    def word_counts(self) -> np.ndarray:
        """`counts`, in the shape of `components`."""
        table = np.zeros((self.n_features, self.n_components), np.float32)
        table[self.vocabulary] = self.in_slots(self.counts)
        return table.T
