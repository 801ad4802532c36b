"""The state of a fit: what each spike holds, and how it is smoothed."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from skmixture._clusters.tables import (
    add_labelled,
    add_moments,
    gather_columns,
)
from skmixture._core.agglomerate import NO_PAIRS
from skmixture._core.simd import WIDTH, padded, padded_empty, padded_zeros
from skmixture._core.tall import ranges, total_by_ranges
from skmixture._core.threads import ThreadMap, serial_map
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

PRIOR_DOCUMENTS = 0.1  # added to the size of every spike

_LEAST_SMOOTHING = 0.15  # with less, rare words hold documents in small spikes
SCARCE_SMOOTHING = 0.008  # the most, if each word occurs once
_CANDIDATES = np.geomspace(1e-3, 10, 41)


class Spikes(NamedTuple):
    """What each spike holds, with counts in whole words.

    Attributes
    ----------
    words : ndarray of shape (n_words, width)
        A `padded` float32 table of each word's count in each spike.
    lengths, sizes : ndarray of shape (n_spikes,)
        The number of words, and of documents, in each spike.
    slots : ndarray of shape (n_spikes,)
        Each spike's place among the components, which outlasts its neighbours.
    thread_map : ThreadMap
        Runs the work on `words`.
    """

    words: np.ndarray
    lengths: np.ndarray
    sizes: np.ndarray
    slots: np.ndarray
    thread_map: ThreadMap = serial_map

    @classmethod
    def from_table(cls, table: np.ndarray, sizes: np.ndarray) -> Self:
        """Build from a plain table of words x spikes."""
        lengths = table.sum(axis=0, dtype=float)
        return cls(padded(table, np.float32), lengths, sizes, np.arange(len(sizes)))

    @classmethod
    def from_labels(
        cls,
        block: Block,
        labels: np.ndarray,
        word_size: float,
        thread_map: ThreadMap = serial_map,
    ) -> Self:
        """Make a spike of the rows with each label."""
        counts, sizes = block.counts, np.bincount(labels, block.weights)
        words = padded_zeros(counts.shape[1], len(sizes), np.float32)
        rows = counts.indptr, counts.indices, counts.data, block.weights / word_size

        def add(first: int) -> None:  # tasks write to different cache lines
            chosen = np.flatnonzero((labels >= first) & (labels < first + WIDTH))
            add_labelled(rows, chosen, labels, words)

        thread_map(add, range(0, len(sizes), WIDTH))
        lengths = np.bincount(labels, rows[-1] * row_sums(counts))
        return cls(words, lengths, sizes, np.arange(len(sizes)), thread_map)

    @property
    def table(self) -> np.ndarray:
        """A view of `words` without the padding."""
        return self.words[:, : len(self.sizes)]

    def by_words(self, function: Callable[[slice], object]) -> list:
        """Call a function on ranges of the words, cut by the table's shape alone."""
        return self.thread_map(function, ranges(self.words))

    def add_up(self, function: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Total a function over the ranges of words, in order."""
        return total_by_ranges(function, self.words, self.thread_map)

    def moments(self, weights: np.ndarray) -> np.ndarray:
        """Return each spike's Σ n and Σ weight n (n - 1), over its words."""

        def add(some: slice) -> np.ndarray:
            sums = np.zeros((2, self.words.shape[1]))
            add_moments(self.words[some], weights[some], sums)
            return sums[:, : len(self.sizes)]

        return self.add_up(add)

    def select(self, which: np.ndarray, pairs: np.ndarray = NO_PAIRS) -> "Spikes":
        """Copy the spikes at rising indices; the first of a pair gets the second."""
        words, (kept, emptied) = padded_empty(len(self.words), len(which)), pairs.T
        # The padding may hold any counts, so whole rows are written in one go.
        columns = np.resize(which, words.shape[1]).astype(np.uint32)
        additions = np.column_stack([np.searchsorted(which, kept), emptied]).astype(
            np.uint32
        )
        self.by_words(
            lambda some: gather_columns(
                self.words[some], columns, additions, words[some]
            )
        )
        lengths, sizes = self.lengths[which], self.sizes[which]
        lengths[additions[:, 0]] += self.lengths[emptied]
        sizes[additions[:, 0]] += self.sizes[emptied]
        return Spikes(words, lengths, sizes, self.slots[which], self.thread_map)

    def of_words(self, words: np.ndarray) -> "Spikes":
        """Keep the counts of some words, and the lengths of all."""
        return self._replace(words=self.words[words])

    def keep(self, wanted: np.ndarray, pairs: np.ndarray = NO_PAIRS) -> "Spikes":
        """Keep the wanted spikes and the largest, and join each pair into its first."""
        wanted = wanted | (np.arange(len(wanted)) == self.sizes.argmax())
        wanted[pairs[:, 0]], wanted[pairs[:, 1]] = True, False
        return self if wanted.all() else self.select(np.flatnonzero(wanted), pairs)

    def by_size(self) -> "Spikes":
        """Give the first slots to the spikes with the most documents."""
        return self._replace(slots=np.argsort(np.argsort(-self.sizes, kind="stable")))


class Smoothing(NamedTuple):
    """Spike j gives word w the probability (n_jw + c_j) / (n_j + n_words c_j).

    The pseudo-counts c are `counts`.
    A word counts `word_weights` times in a score, if those are given. A document of
    L words counts as L / (1 + (L - 1) `dispersion`), in scores and in the counts.
    """

    counts: np.ndarray | float
    n_words: int
    word_weights: np.ndarray | None = None
    dispersion: float = 0.0


def plain_smoothing(
    spikes: Spikes, pseudocount: float = 0.0, least: float = _LEAST_SMOOTHING
) -> Smoothing:
    """Smooth every spike alike, by `pseudocount` as far as the corpus can bear it."""
    n_words = len(spikes.words)
    # Where most words occur once, those that two documents share must count for much.
    most = SCARCE_SMOOTHING * max(spikes.lengths.sum() / n_words, 1) ** 2
    return Smoothing(min(max(pseudocount, least), most), n_words)


def left_out_score(counts: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """Score each of n occurrences by the log of the n - 1 others plus the prior."""
    return counts * np.log(np.maximum(counts - 1, 0) + prior)


def best_pseudocount(spikes: Spikes, n_words: int) -> float:
    """Return the pseudo-count under which words, each left out, are likeliest."""

    def gather(some: slice) -> np.ndarray:
        wanted = spikes.words[some] > 1  # the rest leave only the pseudo-count
        wanted[:, len(spikes.sizes) :] = False
        return spikes.words[some].take(np.flatnonzero(wanted))

    cells = np.concatenate(spikes.by_words(gather))
    # The leading bits of a float32 sort the counts into bins a few percent wide.
    bins = (cells.view(np.int32) >> 18).astype(np.intp)
    repeats = np.bincount(bins)
    used = np.flatnonzero(repeats)
    counts = np.bincount(bins, cells)[used] / repeats[used]
    lengths, priors = spikes.lengths, _CANDIDATES[:, None]
    scores = left_out_score(counts, priors) @ repeats[used]
    scores += (lengths.sum() - counts @ repeats[used]) * np.log(_CANDIDATES)
    scores -= left_out_score(lengths, priors * n_words).sum(axis=1)
    return float(_CANDIDATES[scores.argmax()])
