"""Which spikes to join, and whether the data support keeping them apart."""

import numpy as np

from skmixture._spikes.assign import NO_PAIRS, Assignment
from skmixture._spikes.counts import PRIOR_DOCUMENTS, TRACE, Spikes, left_out_score

MIN_CLAIM = 0.5  # documents that a spike must explain best, or be emptied
_SIZE_POWER = 0.45  # Ward's rule has 1, which evens out sizes too much for text
_NEIGHBOURS = 3  # among which a spike may find its partner


def closest_pairs(spikes: Spikes, wanted: np.ndarray | None = None) -> np.ndarray:
    """Pair off spikes, the cheapest merger first, by Hellinger distance and size.

    With the mask `wanted`, every pair holds one of those spikes.
    """
    n_spikes = len(spikes.sizes)
    if n_spikes < 2:
        return NO_PAIRS
    roots = np.sqrt(spikes.words)
    norms = np.sqrt(spikes.lengths) + 1e-30
    costs = 1 - (roots.T @ roots)[:n_spikes, :n_spikes] / np.outer(norms, norms)
    inverses = 1 / (spikes.sizes + 1e-30)
    costs *= np.add.outer(inverses, inverses) ** -_SIZE_POWER
    np.fill_diagonal(costs, np.inf)
    seekers = np.arange(n_spikes) if wanted is None else np.flatnonzero(wanted)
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


def merger_gains(
    spikes: Spikes, pairs: np.ndarray, pseudocount: float, n_words: int
) -> np.ndarray:
    """Return the rise in leave-one-out likelihood from joining each pair of spikes.

    Documents keep their shares, so the entropy that those lose is still to subtract.
    """
    first, second = (np.take(spikes.words, side, axis=1) for side in pairs.T)
    cells = np.flatnonzero(np.minimum(first, second) > TRACE)
    shared = _pooling(first.ravel()[cells], second.ravel()[cells], pseudocount)
    return (
        np.bincount(cells % len(pairs), shared, len(pairs))
        - _pooling(*spikes.lengths[pairs.T], pseudocount * n_words)
        + _pooling(*spikes.sizes[pairs.T], PRIOR_DOCUMENTS)
    )


def _pooling(first: np.ndarray, second: np.ndarray, prior: float) -> np.ndarray:
    counts = np.array([first, second, first], float)
    counts[2] += second
    scores = left_out_score(counts, prior)
    return scores[2] - scores[0] - scores[1]


def needless_pairs(
    found: Assignment, pairs: np.ndarray, pseudocount: float, n_words: int
) -> np.ndarray:
    """Return those pairs of a pass that predict no better than one spike would."""
    if not len(pairs):
        return pairs
    gains = merger_gains(found.spikes, pairs, pseudocount, n_words)
    return pairs[gains >= found.overlaps]
