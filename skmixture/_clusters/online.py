"""Taking one batch of a stream into the spikes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from skmixture._clusters.counts import (
    SCARCE_SMOOTHING,
    Smoothing,
    Spikes,
    best_pseudocount,
)
from skmixture._clusters.emission import DirichletMultinomials, fit_dispersion
from skmixture._clusters.fit import Options, fit
from skmixture._clusters.kernel import assign
from skmixture._clusters.merge import MIN_SUPPORT
from skmixture._clusters.model import Categorical, Clusters
from skmixture._core.agglomerate import NO_PAIRS, cheapest_pairs
from skmixture._core.online import History, Rate, Schedule, fit_online, starting_sample
from skmixture._core.parts import (
    NEWBORN,
    Groups,
    Parts,
    Rules,
    Vocabulary,
    count_spares,
    group_rows,
    regroup,
)
from skmixture._core.simd import padded
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

_SAMPLE = 1000, 50_000  # rows and nonzeros
_SLACK = 1.5  # nats a word by which a row's own spike should beat the batch's mean
_MAX_BIRTHS = 64  # in one batch
_MIN_SHOWN = 1.5  # documents that a spike must hold, to be shown
_PASSES = 3
_START_PASSES = 100
_ROWS_PER_BIRTH = 4
_NOISIER = 30  # the objective of batches, than that of a whole pass
_THICK = 5.0  # a spike's mean count of a word, from which a first batch needs no parts


def take_batch(
    model: Clusters | None,
    batch: Corpus,
    options: Options,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Clusters:
    """Start a stream with its first batch, or continue it."""
    if model is None:
        return _start(batch, options, rng)
    rate = schedule.rate(model.history, batch)
    return update(model, batch.balanced, rate, options, rng)[0]


def _start(batch: Corpus, options: Options, rng: np.random.Generator) -> Clusters:
    """Fit the first batch, into parts if it is too thin to say which spikes are one."""
    k = options.n_components
    thick = batch.balanced.length > _THICK * k * len(batch.vocabulary)
    if thick or options.solver == "lp" or options.init(batch) is not None:
        return fit(batch, options, rng)
    n_parts = int(np.clip(batch.n_rows // _ROWS_PER_BIRTH, k, k + count_spares(k)))
    passes = min(options.max_iter, _PASSES)
    model = fit(
        batch, options._replace(n_components=n_parts, prune=False, max_iter=passes), rng
    )
    emission, sizes = model.emission, model.mixing.sizes
    worth = 1 / float(
        batch.balanced.evidence.design_effect
    )  # as `Schedule.rate` has it
    parts = Parts.of(
        worth * emission.counts, worth * sizes, np.full(len(sizes), NEWBORN)
    )
    history = replace(model.history, effective_documents=float(parts.sizes.sum()))
    model = replace(model, emission=replace(emission, n_components=k))
    parts = _regroup(parts, _tempering(model, len(emission.vocabulary))[1], options)
    return _showing(model, parts, emission.vocabulary, history, True)


def fit_in_batches(
    corpus: Corpus,
    options: Options,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Clusters:
    """Start from a sample, then pass over the corpus in batches."""
    sample = starting_sample(corpus, schedule, rng)
    model = fit(sample, options._replace(max_iter=_START_PASSES), rng)
    step, effort = (
        partial(update, options=options, rng=rng),
        (options.max_iter, _NOISIER * options.tol),
    )
    model = fit_online(corpus, model, step, schedule, *effort, progress, rng)
    if options.init(sample) is not None:
        return model
    spikes, emission = model.spikes().by_size(), model.emission
    return model.with_spikes(spikes, emission.vocabulary, emission.prior)


def update(
    model: Clusters,
    batch: Corpus,
    rate: Rate,
    options: Options,
    rng: np.random.Generator,
) -> tuple[Clusters, float]:
    """Take in a batch; also return its log-likelihood per word before the update."""
    emission, k = model.emission, options.n_components
    parts = model.history.parts or Parts.of(
        emission.counts, model.mixing.sizes, emission.slots
    )
    words = Vocabulary.of(emission.vocabulary, batch.vocabulary)
    smoothing, effect = _tempering(model, len(words.columns))
    unit, known = model.word_size / batch.evidence.scale, parts.counts_in_batch(words)
    table = padded(known / effect, np.float32)
    old = Spikes(table, parts.lengths / effect, parts.sizes, parts.owners)
    n_births = max(k + count_spares(k) - len(old.sizes), count_spares(k) // 2)
    n_births = min(n_births, _MAX_BIRTHS) * rate.births
    given, overlaps, objective = _absorb(
        batch, unit * effect, old, smoothing, n_births, rng
    )

    counts = batch.restore_phrases(given.table) * np.float32(rate.gain * effect)
    counts[:, : len(old.sizes)] += np.float32(rate.keep) * known
    parts = parts.blended(
        rate.keep, words, counts, rate.gain * given.sizes, rate.gain * overlaps
    )
    if rate.review or len(parts.sizes) > len(old.sizes):
        parts = _regroup(parts, effect, options)
    model = _showing(model, parts, words.columns, rate.history, rate.review)
    if rate.weight > 1 / 3:  # the batch can tell it about as well as all before
        rows = batch.sample(*_SAMPLE, rng)
        rows = Block(rows.counts / unit, rows.weights)
        model = replace(model, emission=_with_dispersion(model.emission, words, rows))
    return model, objective


def _tempering(model: Clusters, n_words: int) -> tuple[Smoothing, float]:
    """Return the smoothing of assignments, and the words that are worth one in them.

    That is the design effect of repeats, for a document of the mean length.
    """
    emission, length = model.emission, model.emission.margins[1].sum()
    effect = 1 + emission.dispersion * max(length / model.mixing.sizes.sum() - 1, 0)
    # Soft counts overstate the prior, and its blur would then feed on itself.
    prior = min(emission.prior / 2, SCARCE_SMOOTHING * max(length / n_words, 1) ** 2)
    return Smoothing(float(prior / effect), n_words), float(effect)


def _regroup(parts: Parts, effect: float, options: Options) -> Parts:
    n_shown = len(np.unique(parts.owners[parts.owners != NEWBORN]))
    least = 1 if options.prune else options.n_components
    needless = partial(_needless, effect, least, n_shown)
    return regroup(parts, Rules(_costs, needless, options.n_components))


def _showing(
    model: Clusters,
    parts: Parts,
    vocabulary: np.ndarray,
    history: History,
    smooth: bool,
) -> Clusters:
    """Make the parts' components those of the model; with `smooth`, refit its prior."""
    shown, prior = parts.components(), model.emission.prior
    if smooth:
        spikes = Spikes.from_table(shown.counts, shown.sizes)
        prior = best_pseudocount(spikes, len(vocabulary))
    emission = replace(
        model.emission,
        counts=shown.counts,
        prior=prior,
        vocabulary=vocabulary,
        slots=shown.owners,
    )
    mixing, history = Categorical(shown.sizes), replace(history, parts=parts)
    return replace(model, emission=emission, mixing=mixing, history=history)


def _with_dispersion(
    emission: DirichletMultinomials, words: Vocabulary, rows: Block
) -> DirichletMultinomials:
    counts, table = rows.counts, emission.probabilities(words.batch)
    labels = (counts @ np.log(table)).argmax(axis=1)
    own = table[counts.indices, np.repeat(labels, np.diff(counts.indptr))]
    return replace(emission, dispersion=fit_dispersion(rows, own))


def _absorb(
    batch: Corpus,
    unit: float,
    old: Spikes,
    smoothing: Smoothing,
    n_births: int,
    rng: np.random.Generator,
) -> tuple[Spikes, np.ndarray, float]:
    """Return what the batch gives each part, their overlaps, and its objective a word.

    `old` holds the counts of the batch's words, but the lengths of all words. The
    result has the old parts first, then any that the batch founded.
    """
    found = assign(batch.blocks, old, smoothing, unit, leave_out=False)
    given, objective = found.spikes, found.log_likelihood / found.spikes.lengths.sum()
    rows = batch.sample(*_SAMPLE, rng)
    rows = Block(rows.counts / unit, rows.weights)
    scores = _log_likelihoods(rows, old, smoothing)
    if n_births:
        surprise = _in_batch(rows, batch.word_counts / unit, smoothing) - scores.max(
            axis=1
        )
        given = _with_births(given, rows, surprise, n_births, rng)
    # The batch now counts too: it is all the evidence there is on new words.
    for _ in range(_PASSES if len(given.sizes) > len(old.sizes) else 1):
        pooled = _add(old, given)
        given = assign(batch.blocks, pooled, smoothing, unit).spikes
        known = np.arange(len(given.sizes)) < len(old.sizes)
        given = given.keep(known | (given.sizes > MIN_SUPPORT))
    overlaps = np.diag(given.sizes)
    responsibilities = softmax(scores + np.log(old.sizes + 1e-30), axis=1)
    weighted = responsibilities.T * (
        rows.weights * batch.n_documents / rows.weights.sum()
    )
    overlaps[: len(old.sizes), : len(old.sizes)] = weighted @ responsibilities
    return given, overlaps, objective


def _log_likelihoods(rows: Block, spikes: Spikes, smoothing: Smoothing) -> np.ndarray:
    norms = np.log(spikes.lengths + smoothing.counts * smoothing.n_words)
    logs = np.log(spikes.table + np.float32(smoothing.counts))
    return rows.counts.astype(np.float32) @ logs - np.outer(
        row_sums(rows.counts), norms
    )


def _in_batch(rows: Block, totals: np.ndarray, smoothing: Smoothing) -> np.ndarray:
    """Score each row by the batch's other rows, with `_SLACK` for their being a mix."""
    counts, norm = rows.counts, totals.sum() + smoothing.counts * smoothing.n_words
    others = np.maximum(totals[counts.indices] - counts.data, 0) + smoothing.counts
    return row_sums(counts, counts.data * (np.log(others / norm) + _SLACK))


def _with_births(
    given: Spikes,
    rows: Block,
    surprise: np.ndarray,
    most: int,
    rng: np.random.Generator,
) -> Spikes:
    """Add spikes made of the rows that no old spike explains well."""
    if not len(strangers := np.flatnonzero(surprise > 0)):
        return given
    block = Block(rows.counts[strangers], rows.weights[strangers])
    most = min(most, 1 + len(strangers) // _ROWS_PER_BIRTH)
    labels = group_rows(block.counts, surprise[strangers], most, rng)
    new = Spikes.from_labels(block, labels, 1.0)
    words = padded(np.hstack([given.table, new.table]), np.float32)
    lengths, sizes, slots = map(np.append, given[1:4], new[1:4])
    return Spikes(words, lengths, sizes, slots)


def _add(old: Spikes, given: Spikes) -> Spikes:
    """Add `old` to the first spikes of `given`."""
    pooled = given.select(np.arange(len(given.sizes)))
    n_old = len(old.sizes)
    pooled.words[:, :n_old] += old.table
    pooled.lengths[:n_old] += old.lengths
    pooled.sizes[:n_old] += old.sizes
    return pooled


def _costs(groups: Groups) -> np.ndarray:
    """Return how far two spikes' words differ, over the standard error of that."""
    inverses = 1 / groups.sizes
    return (1.001 - groups.mixing()[0]) / np.sqrt(np.add.outer(inverses, inverses))


def _needless(
    effect: float, least: int, n_shown: int, groups: Groups, costs: np.ndarray
) -> np.ndarray:
    """Find pairs that could be one spike, split at random, or that are too small.

    A document's words would then together tell no more of its spike than there is to
    tell. To show more spikes than before, they must tell it twice over.
    """
    if len(groups.sizes) <= least:
        return NO_PAIRS
    pairs = cheapest_pairs(costs)
    by_word, by_document = groups.mixing()[:, pairs[:, 0], pairs[:, 1]]
    sizes = groups.sizes[pairs]
    lengths = groups.lengths[pairs].sum(axis=1) / sizes.sum(axis=1) / effect
    ratios = lengths * (1 - by_word) / (1.001 - by_document)
    needless = (ratios < 1) | (sizes.min(axis=1) < _MIN_SHOWN)
    doubtful = ~needless & (ratios < 2)
    excess = max(len(groups.sizes) - n_shown - needless.sum(), 0)
    needless[np.flatnonzero(doubtful)[:excess]] = True
    return pairs[needless][: len(groups.sizes) - least]
