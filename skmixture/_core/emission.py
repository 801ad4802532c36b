"""Words given a component: smoothed counts, over the words that were seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skmixture._core.jit import kernel
from skmixture._core.persist import Value
from skmixture._data.rows import narrow_rows, row_sums


class KnownRows(NamedTuple):
    """Rows over the words that they use and that the model has seen.

    `word_table` holds those words' probabilities in each component in use, and
    `log_unseen` each row's log-probability of its other words.
    """

    counts: sparse.csr_array
    word_table: np.ndarray
    log_unseen: np.ndarray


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
        totals = np.zeros(len(self.counts)), np.zeros(len(self.slots))
        _add_margins(self.counts, *totals)
        return totals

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

    def probabilities(self, words: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return words x components in use, for positions in `vocabulary`."""
        return self._smooth(self.counts[words], self.margins[1])

    def _smooth(self, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        table = np.add(counts, self.prior, dtype=float)
        table *= (1 - self.unseen_mass) / (sizes + len(self.counts) * self.prior)
        return table

    def tabulate(self, counts: sparse.csr_array) -> KnownRows:
        """Prepare rows over all the columns of X for inference."""
        known, words = narrow_rows(counts, self.vocabulary)
        log_unseen = np.zeros(counts.shape[0])
        if known.nnz < counts.nnz:
            n_unseen = row_sums(counts) - row_sums(known)
            log_unseen = n_unseen * np.log(self.unseen_probability)
        return KnownRows(known, self.probabilities(words), log_unseen)

    def in_slots(self, values: np.ndarray) -> np.ndarray:
        """Spread the last axis, over components in use, among all; the rest are 0."""
        wide = np.zeros((*values.shape[:-1], self.n_components), values.dtype)
        wide[..., self.slots] = values
        return wide

    @cached_property
    def components(self) -> np.ndarray:
        """All distributions over all columns; an unused one is that of the corpus."""
        by_word = self.margins[0]
        table = np.full((self.n_features, self.n_components), self.unseen_probability)
        table[self.vocabulary] = self._smooth(by_word[:, None], by_word.sum())
        table[np.ix_(self.vocabulary, self.slots)] = self.probabilities()
        return table.T

    @cached_property
    def word_counts(self) -> np.ndarray:
        """`counts`, in the shape of `components`."""
        table = np.zeros((self.n_features, self.n_components), np.float32)
        table[self.vocabulary] = self.in_slots(self.counts)
        return table.T


@kernel
def _add_margins(counts: np.ndarray, by_word: np.ndarray, sizes: np.ndarray) -> None:
    """Add up the rows and the columns, in float64."""
    for word in range(len(by_word)):
        row_total = 0.0
        for component in range(len(sizes)):
            row_total += counts[word, component]
            sizes[component] += counts[word, component]
        by_word[word] = row_total
