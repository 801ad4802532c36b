"""The state of a fit: what each spike holds, and how it is smoothed."""

from typing import NamedTuple, Self

import numpy as np

from skmixture._core.simd import padded, padded_zeros
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

PRIOR_DOCUMENTS = 0.1  # added to the size of every spike
TRACE = 0.02  # a count that is too small to matter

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
    """

    words: np.ndarray
    lengths: np.ndarray
    sizes: np.ndarray
    slots: np.ndarray

    @classmethod
    def from_table(cls, table: np.ndarray, sizes: np.ndarray) -> Self:
        """Build from a plain table of words x spikes."""
        lengths = table.sum(axis=0, dtype=float)
        return cls(padded(table, np.float32), lengths, sizes, np.arange(len(sizes)))

    @classmethod
    def from_labels(cls, block: Block, labels: np.ndarray, word_size: float) -> Self:
        """Make a spike of the rows with each label."""
        counts, sizes = block.counts, np.bincount(labels, block.weights)
        words = padded_zeros(counts.shape[1], len(sizes), np.float32)
        repeats = np.diff(counts.indptr)
        values = counts.data * np.repeat(block.weights / word_size, repeats)
        cells = counts.indices * np.intp(words.shape[1]) + np.repeat(labels, repeats)
        np.add.at(words.reshape(-1), cells, values.astype(np.float32))
        lengths = np.bincount(labels, block.weights * row_sums(counts)) / word_size
        return cls(words, lengths, sizes, np.arange(len(sizes)))

    @property
    def table(self) -> np.ndarray:
        """A view of `words` without the padding."""
        return self.words[:, : len(self.sizes)]

    def select(self, which: np.ndarray) -> "Spikes":
        """Copy the spikes with these indices."""
        words = padded_zeros(len(self.words), len(which), np.float32)
        # The padding may hold any counts, so whole rows are written in one go.
        columns = np.resize(which, words.shape[1])
        np.take(self.words, columns, axis=1, out=words, mode="clip")
        return Spikes(words, self.lengths[which], self.sizes[which], self.slots[which])

    def of_words(self, words: np.ndarray) -> "Spikes":
        """Keep the counts of some words, and the lengths of all."""
        return self._replace(words=self.words[words])

    def keep(self, wanted: np.ndarray) -> "Spikes":
        """Keep the wanted spikes, and always the largest."""
        wanted = wanted | (np.arange(len(wanted)) == self.sizes.argmax())
        return self if wanted.all() else self.select(np.flatnonzero(wanted))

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


def best_pseudocount(spikes: Spikes, n_words: int, unit: float = 1.0) -> float:
    """Return the pseudo-count under which words, each left out, are likeliest.

    `unit` is how much one word may have added to the counts.
    """
    wanted = spikes.words > TRACE
    wanted[:, len(spikes.sizes) :] = False
    cells = spikes.words.ravel()[np.flatnonzero(wanted)]
    # The leading bits of a float32 sort the counts into bins a few percent wide.
    bins = cells.view(np.int32) >> 18
    repeats = np.bincount(bins)
    used = np.flatnonzero(repeats)
    counts = np.bincount(bins, cells)[used] / repeats[used] / unit
    lengths, priors = spikes.lengths / unit, _CANDIDATES[:, None]
    scores = left_out_score(counts, priors) @ repeats[used]
    scores += (lengths.sum() - counts @ repeats[used]) * np.log(_CANDIDATES)
    scores -= left_out_score(lengths, priors * n_words).sum(axis=1)
    return float(unit * _CANDIDATES[scores.argmax()])
