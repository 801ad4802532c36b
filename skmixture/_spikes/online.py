"""One batch of a stream: share it among the spikes, and let unused ones take the rest."""

import numpy as np
from scipy import sparse

from skmixture._data.blocks import Block
from skmixture._data.corpus import Corpus
from skmixture._data.rows import row_sums
from skmixture._simd import padded
from skmixture._spikes.assign import NO_PAIRS, assign
from skmixture._spikes.counts import LEAST_SMOOTHING, Smoothing, Spikes
from skmixture._spikes.merge import closest_pairs, join, needless_pairs

_SAMPLE_ROWS, _SAMPLE_NONZEROS = 2000, 200_000
_MAX_BIRTHS = 16  # in one batch
_MIN_CLAIM = 1.5  # documents of its batch that a new spike must explain best
_MAX_PASSES = 8


def absorb(
    batch: Corpus,
    old: Spikes,
    free_slots: np.ndarray,
    pseudocount: float,
    n_words: int,
    rng: np.random.Generator,
) -> tuple[Spikes, float]:
    """Return what the batch gives to each spike, and its log-likelihood per word.

    `old` holds the counts of the batch's words, but the lengths of all `n_words`.
    The result has the old spikes first, then any that the batch founded.
    """
    smoothing = Smoothing(max(pseudocount, LEAST_SMOOTHING), n_words)
    n_old = len(old.sizes)
    found = assign(batch.blocks, old, smoothing, batch.word_size, leave_out=False)
    objective = found.log_likelihood / found.spikes.lengths.sum()
    given = found.spikes
    if len(free_slots):
        given = _append(given, _newcomers(batch, old, smoothing, free_slots, rng))

    # The batch now counts too: new words only have its own evidence.
    for n_passes in range(1, _MAX_PASSES + 1):
        pooled = _add(old, given)
        young = np.arange(len(given.sizes)) >= n_old
        looking = young.any() and n_passes > 1
        pairs = closest_pairs(pooled, young) if looking else NO_PAIRS
        found = assign(batch.blocks, pooled, smoothing, batch.word_size, pairs)
        given = found.spikes
        if not young.any() or n_passes == _MAX_PASSES:
            break
        found = found._replace(spikes=_add(old, given))
        pairs = needless_pairs(found, pairs, pseudocount, n_words)
        given = join(given, pairs, ~young | (found.claims >= _MIN_CLAIM))
        if looking and len(given.sizes) == len(young):
            break
    return given, objective


def _newcomers(
    batch: Corpus,
    old: Spikes,
    smoothing: Smoothing,
    slots: np.ndarray,
    rng: np.random.Generator,
) -> Spikes | None:
    """Group the rows that the rest of the batch predicts better than any spike does."""
    sample = batch.sample(_SAMPLE_ROWS, _SAMPLE_NONZEROS, rng)
    counts = sample.counts / batch.word_size
    mass = smoothing.counts * smoothing.n_words
    chances = (old.table + smoothing.counts) / (old.lengths + mass)
    by_spikes = (counts @ np.log(chances)).max(axis=1)
    totals = batch.word_counts / batch.word_size
    others = np.maximum(totals[counts.indices] - counts.data, 0) + smoothing.counts
    by_batch = row_sums(counts, counts.data * np.log(others / (totals.sum() + mass)))
    strangers = np.flatnonzero(by_batch > by_spikes)
    if not len(strangers):
        return None
    block = Block(counts[strangers], sample.weights[strangers])
    labels = _group(block.counts, (by_batch - by_spikes)[strangers], len(slots), rng)
    spikes = Spikes.from_labels(block, labels, 1.0)
    return spikes._replace(slots=slots[: len(spikes.sizes)]).keep(spikes.sizes > 0)


def _group(
    counts: sparse.csr_array, surprise: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Label rows by the nearest of a few seeds, drawn by surprise and far apart."""
    roots = counts.sqrt()
    roots.data /= np.repeat(np.sqrt(row_sums(counts)), np.diff(counts.indptr))
    waits = rng.exponential(size=len(surprise)) / surprise
    seeds = np.argsort(waits)[: 4 * _MAX_BIRTHS]
    affinities = (roots @ roots[seeds].T).toarray()
    chosen, nearest = [], np.zeros(len(surprise))
    for _ in range(min(most, _MAX_BIRTHS, len(seeds))):
        # The seed that brings the most rows nearer than the earlier seeds did.
        gains = surprise @ np.maximum(affinities - nearest[:, None], 0)
        chosen.append(gains.argmax())
        nearest = np.maximum(nearest, affinities[:, chosen[-1]])
    return affinities[:, chosen].argmax(axis=1)


def _append(spikes: Spikes, more: Spikes | None) -> Spikes:
    if more is None:
        return spikes
    words = padded(np.hstack([spikes.table, more.table]), np.float32)
    return Spikes(words, *map(np.append, spikes[1:], more[1:]))


def _add(old: Spikes, given: Spikes) -> Spikes:
    """Add `old` to the first spikes of `given`."""
    pooled = given.select(np.arange(len(given.sizes)))
    n_old = len(old.sizes)
    pooled.words[:, :n_old] += old.table
    pooled.lengths[:n_old] += old.lengths
    pooled.sizes[:n_old] += old.sizes
    return pooled
