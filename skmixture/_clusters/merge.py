"""Which spikes to join, and whether the data support keeping them apart."""

import numpy as np

from skmixture._clusters.counts import (
    PRIOR_DOCUMENTS,
    Smoothing,
    Spikes,
    left_out_score,
)
from skmixture._clusters.kernel import Assignment
from skmixture._core.agglomerate import cheapest_pairs

MIN_SUPPORT = 0.5  # documents that a spike must explain best, or be emptied
_TRACE = 0.02  # a count that is too small to matter
_TIE = 1.0  # nats; a handful of words is evidence neither way


def merging_costs(spikes: Spikes) -> np.ndarray:
    """Return each two spikes' squared Hellinger distance, over its standard error.

    That is as √(1/n₁ + 1/n₂) for sizes n. Ward's rule, without the root, is as
    accurate, but varies more from seed to seed.
    """
    n_spikes = len(spikes.sizes)
    ones = np.ones(n_spikes, np.float32)

    def affinities(some: slice) -> np.ndarray:
        # Most words of short texts occur once, and so cannot be in two spikes.
        roots = spikes.words[some].compress(spikes.table[some] @ ones > 1.01, axis=0)
        np.sqrt(roots, out=roots)
        return roots.T @ roots

    norms = np.sqrt(spikes.lengths, dtype=np.float32) + 1e-15
    shared = spikes.add_up(affinities)[:n_spikes, :n_spikes]
    costs = 1 - shared / np.outer(norms, norms)
    inverses = (1 / (spikes.sizes + 1e-15)).astype(np.float32)
    return costs / np.sqrt(np.add.outer(inverses, inverses))


def closest_pairs(spikes: Spikes, wanted: np.ndarray | None = None) -> np.ndarray:
    """Pair off spikes, the cheapest merger first; each pair has a `wanted` one."""
    return cheapest_pairs(merging_costs(spikes), wanted)


def merger_gains(spikes: Spikes, pairs: np.ndarray, smoothing: Smoothing) -> np.ndarray:
    """Return the rise in leave-one-out likelihood from joining each pair of spikes.

    Responsibilities are kept, so the entropy that those lose is still to subtract.
    """

    def by_word(some: slice) -> np.ndarray:
        first, second = (spikes.words[some].take(side, axis=1) for side in pairs.T)
        cells = np.flatnonzero(np.minimum(first, second) > _TRACE)
        shared = np.column_stack([first.take(cells), second.take(cells)])
        gains = _pooling(shared, smoothing.counts)
        return np.bincount(cells % len(pairs), gains, len(pairs))

    return (
        spikes.add_up(by_word)
        - _pooling(spikes.lengths[pairs], smoothing.counts * smoothing.n_words)
        + _pooling(spikes.sizes[pairs], PRIOR_DOCUMENTS)
    )


def _pooling(counts: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """Score the sum of the two counts in each row against the two apart."""
    first, second = counts.T.astype(float)
    apart = left_out_score(first, prior) + left_out_score(second, prior)
    return left_out_score(first + second, prior) - apart


def needless_pairs(
    found: Assignment, pairs: np.ndarray, smoothing: Smoothing
) -> np.ndarray:
    """Return those pairs of a pass that predict no better than one spike would."""
    if not len(pairs):
        return pairs
    gains = merger_gains(found.spikes, pairs, smoothing)
    return pairs[gains >= found.overlaps + _TIE]
