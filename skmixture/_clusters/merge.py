"""Which spikes to join, and whether the data support keeping them apart."""

import numpy as np

from skmixture._clusters.counts import (
    PRIOR_DOCUMENTS,
    TRACE,
    Smoothing,
    Spikes,
    left_out_score,
)
from skmixture._clusters.kernel import NO_PAIRS, Assignment

MIN_SUPPORT = 0.5  # documents that a spike must explain best, or be emptied
_THIN, _VAGUE = 0.4, 0.55  # a mean count for each word, and a mean share
_SIZE_POWER = 0.4  # Ward's rule has 1, which evens out sizes too much for text
_NEIGHBOURS = 3  # among which a spike may find its partner


def closest_pairs(spikes: Spikes, wanted: np.ndarray | None = None) -> np.ndarray:
    """Pair off spikes, the cheapest merger first, by Hellinger distance and size.

    With the mask `wanted`, every pair holds one of those spikes.
    """
    n_spikes = len(spikes.sizes)
    seekers = np.arange(n_spikes) if wanted is None else np.flatnonzero(wanted)
    if n_spikes < 2 or not len(seekers):
        return NO_PAIRS
    # Most words of short texts occur once, and so cannot be in two spikes.
    totals = spikes.table @ np.ones(n_spikes, np.float32)
    roots = spikes.words[totals > 1.01]
    np.sqrt(roots, out=roots)
    norms = np.sqrt(spikes.lengths) + 1e-30
    costs = 1 - (roots.T @ roots)[:n_spikes, :n_spikes] / np.outer(norms, norms)
    inverses = 1 / (spikes.sizes + 1e-30)
    costs *= np.add.outer(inverses, inverses) ** -_SIZE_POWER
    np.fill_diagonal(costs, np.inf)
    n_near = min(_NEIGHBOURS, n_spikes - 1)
    partners = np.argpartition(costs[seekers], n_near - 1)[:, :n_near].ravel()
    seekers = np.repeat(seekers, n_near)
    order = np.argsort(costs[seekers, partners], kind="stable")
    taken: set[int] = set()
    pairs = []
    for pair in zip(seekers[order].tolist(), partners[order].tolist(), strict=True):
        if taken.isdisjoint(pair):
            taken.update(pair)
            pairs.append(sorted(pair))
    return np.array(pairs, np.intp).reshape(-1, 2)


def join(spikes: Spikes, pairs: np.ndarray, wanted: np.ndarray) -> Spikes:
    """Add the second spike of each pair to the first, and keep the wanted spikes.

    Overwrites `spikes`.
    """
    kept, emptied = pairs.T
    spikes.words[:, kept] += spikes.words[:, emptied]
    for totals in spikes.lengths, spikes.sizes:
        totals[kept] += totals[emptied]
        totals[emptied] = 0
    wanted = wanted.copy()
    wanted[kept], wanted[emptied] = True, False
    return spikes.keep(wanted)


def merger_gains(spikes: Spikes, pairs: np.ndarray, smoothing: Smoothing) -> np.ndarray:
    """Return the rise in leave-one-out likelihood from joining each pair of spikes.

    Documents keep their shares, so the entropy that those lose is still to subtract.
    """
    first, second = (np.take(spikes.words, side, axis=1) for side in pairs.T)
    cells = np.flatnonzero(np.minimum(first, second) > TRACE)
    shared = np.column_stack([first.ravel()[cells], second.ravel()[cells]])
    return (
        np.bincount(cells % len(pairs), _pooling(shared, smoothing.counts), len(pairs))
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
    return pairs[gains >= found.overlaps]


def vague_spikes(found: Assignment) -> np.ndarray:
    """Mark the spikes that rest on few words and are sure of few of their documents.

    Very short documents that share rare words by chance keep such a spike alive. It
    draws on all the real ones, so no single merger gains. At most the vaguest third
    are marked, since the others may firm up once those are gone.
    """
    spikes = found.spikes
    certainty = found.support / (spikes.sizes + 1e-30)
    thin = spikes.lengths < _THIN * len(spikes.words)
    return thin & (certainty < min(_VAGUE, np.quantile(certainty, 1 / 3)))
