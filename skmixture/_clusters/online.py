"""A batch of a stream: share it among the spikes, and let unused ones take the rest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skmixture._clusters.counts import Smoothing, Spikes, best_pseudocount
from skmixture._clusters.fit import Options, fit
from skmixture._clusters.kernel import NO_PAIRS, assign
from skmixture._clusters.merge import closest_pairs, join, merger_gains, needless_pairs
from skmixture._clusters.model import Clusters
from skmixture._core.online import Rate, Schedule, fit_online, starting_sample
from skmixture._core.simd import padded, padded_zeros
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

# Until a spike has this mean count for each word, a stream may still set it apart.
THICK = 0.5

_SAMPLE_ROWS, _SAMPLE_NONZEROS = 2000, 200_000
_SLACK = 1.5  # nats a word by which a row's own spike should beat the batch's mean
_MAX_BIRTHS = 64  # in one batch
_MIN_SUPPORT = 1.5  # documents of its batch that a new spike must explain best
_MAX_PASSES = 8
_FORGOTTEN = 0.25  # documents
_START_PASSES = 100
_HEAVIEST_WORD = 1.3  # in the counts of a stream, whose batches weigh unequally
_MERGE_PERIOD = 3  # batches; looking for twins reads the whole vocabulary


def take_batch(
    model: Clusters | None,
    batch: Corpus,
    options: Options,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Clusters:
    """Start a stream with its first batch, or continue it."""
    if model is not None:
        return update(model, batch, schedule.rate(model.history, batch), rng)[0]
    model = fit(batch, options, rng)
    if options.solver == "lp" or model.emission.counts.mean() >= THICK:
        return model
    # Too early to merge: later batches can join spikes, but hardly part them.
    start = fit(batch, options._replace(max_iter=0), rng)
    return replace(start, history=model.history)


def fit_in_batches(
    corpus: Corpus,
    options: Options,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Clusters:
    """Start from a sample, then pass over the corpus in batches."""
    sample = starting_sample(corpus, schedule, rng)
    start = fit(sample, options._replace(max_iter=_START_PASSES), rng)
    model, history = fit_online(
        corpus,
        (start, start.history),
        partial(update, rng=rng),
        schedule,
        options.max_iter,
        options.tol,
        progress,
        rng,
    )
    if options.init(sample) is None:
        spikes, emission = model.spikes().by_size(), model.emission
        model = model.with_spikes(spikes, emission.vocabulary, emission.prior)
    return replace(model, history=history)


def update(
    model: Clusters, batch: Corpus, rate: Rate, rng: np.random.Generator
) -> tuple[Clusters, float]:
    """Take in a batch, and also return its log-likelihood per word."""
    emission, prior = model.emission, model.emission.prior
    vocabulary = np.union1d(emission.vocabulary, batch.vocabulary)
    words = np.searchsorted(vocabulary, batch.vocabulary)
    table = padded_zeros(len(vocabulary), len(emission.slots), np.float32)
    known = np.searchsorted(vocabulary, emission.vocabulary)
    table[known, : len(emission.slots)] = emission.counts
    lengths, sizes = emission.margins[1].copy(), model.mixing.sizes.copy()
    old = Spikes(table, lengths, sizes, emission.slots)
    # Soft counts overstate the prior, and its blur would then feed on itself.
    smoothing = Smoothing(prior / 2, len(vocabulary))
    if model.history.n_batches % _MERGE_PERIOD == 0:
        old = merge_twins(old, words, batch, smoothing)
        prior = best_pseudocount(old, len(vocabulary), _HEAVIEST_WORD)
    given, objective = absorb(
        batch, old.of_words(words), emission.n_components, smoothing, rng
    )
    n_old = len(old.sizes)
    table = np.zeros((len(vocabulary), len(given.sizes)), np.float32)
    np.multiply(old.table, np.float32(rate.keep), out=table[:, :n_old])
    table[words] += np.float32(rate.gain) * given.table
    sizes = rate.gain * given.sizes
    sizes[:n_old] += rate.keep * old.sizes
    blended = given._replace(words=table, sizes=sizes)
    model = model.with_spikes(blended, vocabulary, prior)
    return replace(model, history=rate.history), objective


def merge_twins(
    spikes: Spikes, words: np.ndarray, batch: Corpus, smoothing: Smoothing
) -> Spikes:
    """Free the slots of spikes that have proved to be twins, or have been forgotten.

    `spikes` is overwritten; `words` are its rows for the words of the batch.
    """
    pairs = closest_pairs(spikes, spikes.lengths >= THICK * smoothing.n_words)
    if len(pairs):
        gains = merger_gains(spikes, pairs, smoothing)
        pairs, gains = pairs[gains > 0], gains[gains > 0]
    if len(pairs):
        # The earlier documents are gone, so the batch stands in for their overlaps.
        found = assign(
            batch.blocks,
            spikes.of_words(words),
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
        given = _with_births(given, batch, old, smoothing, free, rng)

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
        given = join(given, pairs, ~young | (found.support >= _MIN_SUPPORT))
        if looking and len(given.sizes) == len(young):
            break
    slots = np.append(old.slots, free)[: len(given.sizes)]
    return given._replace(slots=slots), objective


def _with_births(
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
