"""A batch of a stream: share it among the spikes, and let unused ones take the rest."""

import numpy as np
from scipy import sparse

from skmixture._clusters.counts import Smoothing, Spikes
from skmixture._clusters.kernel import NO_PAIRS, assign
from skmixture._clusters.merge import closest_pairs, join, merger_gains, needless_pairs
from skmixture._core.simd import padded
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums, used_columns

# Until a spike has this mean count for each word, a stream may still set it apart.
THICK = 0.5

_SAMPLE_ROWS, _SAMPLE_NONZEROS = 2000, 200_000
_SLACK = 1.5  # nats a word by which a row's own spike should beat the batch's mean
_MAX_BIRTHS = 64  # in one batch
_MIN_CLAIM = 1.5  # documents of its batch that a new spike must explain best
_MAX_PASSES = 8
_FORGOTTEN = 0.25  # documents
_EARLY_ROWS = 3000
_WELL_KNOWN = 5  # a spike's mean count for each word


def is_early(rows: Block, n_spikes: int) -> bool:
    """Tell whether spikes from these rows may be too poor for updates to mend."""
    n_words, vocabulary = np.ceil(rows.counts.data).sum(), used_columns(rows.counts)
    thin = n_words < _WELL_KNOWN * n_spikes * len(vocabulary)
    return thin and len(rows.weights) < _EARLY_ROWS


def tidy(spikes: Spikes, batch: Corpus, smoothing: Smoothing) -> Spikes:
    """Free the slots of spikes that have proved to be twins, or have been forgotten.

    `spikes` covers every column of X, and is overwritten.
    """
    pairs = closest_pairs(spikes, spikes.lengths >= THICK * smoothing.n_words)
    if len(pairs):
        gains = merger_gains(spikes, pairs, smoothing)
        pairs, gains = pairs[gains > 0], gains[gains > 0]
    if len(pairs):
        # The earlier documents are gone, so the batch stands in for their overlaps.
        found = assign(
            batch.blocks,
            spikes.of_words(batch.vocabulary),
            smoothing,
            batch.word_size,
            pairs,
            leave_out=False,
        )
        shown = found.spikes.sizes[pairs].sum(axis=1)
        overlaps = found.overlaps * spikes.sizes[pairs].sum(axis=1) / (shown + 1e-30)
        pairs = pairs[(gains > overlaps) & (shown >= 1)]
    return join(spikes, pairs, spikes.sizes >= _FORGOTTEN)


def absorb(
    batch: Corpus,
    old: Spikes,
    n_slots: int,
    smoothing: Smoothing,
    rng: np.random.Generator,
) -> tuple[Spikes, float]:
    """Return what the batch gives to each spike, and its log-likelihood per word.

    `old` holds the counts of the batch's words, but the lengths of all words. The
    result has the old spikes first, then any that the batch founded.
    """
    found = assign(batch.blocks, old, smoothing, batch.word_size, leave_out=False)
    objective = found.log_likelihood / found.spikes.lengths.sum()
    given = found.spikes
    free = np.setdiff1d(np.arange(n_slots), old.slots)
    if len(free):
        given = _with_newcomers(given, batch, old, smoothing, free, rng)

    # The batch now counts too: it is all the evidence there is on new words.
    for n_passes in range(1, _MAX_PASSES + 1):
        pooled = _add(old, given)
        young = np.arange(len(given.sizes)) >= len(old.sizes)
        looking = young.any() and n_passes > 1
        pairs = closest_pairs(pooled, young) if looking else NO_PAIRS
        found = assign(batch.blocks, pooled, smoothing, batch.word_size, pairs)
        given = found.spikes
        if not young.any() or n_passes == _MAX_PASSES:
            break
        pairs = needless_pairs(
            found._replace(spikes=_add(old, given)), pairs, smoothing
        )
        given = join(given, pairs, ~young | (found.claims >= _MIN_CLAIM))
        if looking and len(given.sizes) == len(young):
            break
    slots = np.append(old.slots, free)[: len(given.sizes)]
    return given._replace(slots=slots), objective


def _with_newcomers(
    given: Spikes,
    batch: Corpus,
    old: Spikes,
    smoothing: Smoothing,
    slots: np.ndarray,
    rng: np.random.Generator,
) -> Spikes:
    """Add spikes made of the rows that no old spike explains well."""
    sample = batch.sample(_SAMPLE_ROWS, _SAMPLE_NONZEROS, rng)
    counts = sample.counts / batch.word_size
    mass = smoothing.counts * smoothing.n_words
    chances = (old.table + smoothing.counts) / (old.lengths + mass)
    by_spikes = (counts @ np.log(chances)).max(axis=1)
    totals = batch.word_counts / batch.word_size
    others = np.maximum(totals[counts.indices] - counts.data, 0) + smoothing.counts
    by_batch = counts.data * (np.log(others / (totals.sum() + mass)) + _SLACK)
    surprise = row_sums(counts, by_batch) - by_spikes
    strangers = np.flatnonzero(surprise > 0)
    if not len(strangers):
        return given
    block = Block(counts[strangers], sample.weights[strangers])
    labels = _group(
        block.counts, surprise[strangers], min(len(slots), _MAX_BIRTHS), rng
    )
    new = Spikes.from_labels(block, labels, 1.0)
    new = new._replace(slots=slots[: len(new.sizes)])
    words = padded(np.hstack([given.table, new.table]), np.float32)
    return Spikes(words, *map(np.append, given[1:], new[1:]))


def _group(
    counts: sparse.csr_array, surprise: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Label rows by the nearest of a few seeds, which surprise and lie far apart."""
    roots = counts.sqrt()
    roots.data /= np.repeat(np.sqrt(row_sums(counts)), np.diff(counts.indptr))
    seeds = np.argsort(rng.exponential(size=len(surprise)) / surprise)[: 16 + 2 * most]
    affinities = (roots @ roots[seeds].T).astype(np.float32).toarray()
    chosen, nearest = [], np.zeros((len(surprise), 1), np.float32)
    for _ in range(min(most, len(seeds))):
        # The seed that brings the most rows nearer than the earlier seeds did.
        chosen.append((surprise @ np.maximum(affinities - nearest, 0)).argmax())
        nearest = np.maximum(nearest, affinities[:, chosen[-1:]])
    return np.unique(affinities[:, chosen].argmax(axis=1), return_inverse=True)[1]


def _add(old: Spikes, given: Spikes) -> Spikes:
    """Add `old` to the first spikes of `given`."""
    pooled = given.select(np.arange(len(given.sizes)))
    n_old = len(old.sizes)
    pooled.words[:, :n_old] += old.table
    pooled.lengths[:n_old] += old.lengths
    pooled.sizes[:n_old] += old.sizes
    return pooled
