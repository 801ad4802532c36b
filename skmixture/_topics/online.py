"""Taking one batch of a stream into the topics."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import rel_entr

from skmixture._basis.subspace import find_subspace
from skmixture._core.online import Rate, Schedule, fit_online, starting_sample
from skmixture._data.corpus import Corpus
from skmixture._mixing.dirichlets import DirichletMixture
from skmixture._mixing.kernel import Words
from skmixture._topics.fit import fit, in_words
from skmixture._topics.model import TopicModel
from skmixture._topics.options import Options
from skmixture._topics.rank import spectral_rank
from skmixture._topics.refine import COLD, Pass, Totals, sweep_block
from skmixture._topics.smoothing import fit_word_prior
from skmixture._topics.sweep import as_table

_SURPRISING = 0.03
_PASSES = 3
# Early words were shared out between worse topics, so a word's shares follow its
# latest occurrences this many times faster than its total does.
_RECENCY = 4.0
_START_ITERATIONS = 25


def fit_in_batches(
    corpus: Corpus,
    options: Options,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> TopicModel:
    """Start from a sample, then pass over the corpus in batches."""
    sample, init = starting_sample(corpus, schedule, rng), options.init
    if init is not None:
        init = init[np.searchsorted(corpus.vocabulary, sample.vocabulary)]
    starting = options._replace(max_iter=_START_ITERATIONS, init=init)
    model = fit(sample, starting, rng, lambda objective: None)
    step = partial(update, options=options, rng=rng, opening=False)
    model, history = fit_online(
        corpus,
        (model, model.history),
        step,
        schedule,
        options.max_iter,
        options.tol,
        progress,
        rng,
    )
    model = replace(model, history=history)
    return model.by_weight() if init is None else model


def update(
    model: TopicModel,
    batch: Corpus,
    rate: Rate,
    options: Options,
    rng: np.random.Generator,
    opening: bool = True,
) -> tuple[TopicModel, float]:
    """Take in a batch; also return its log-likelihood per word before the update."""
    emission, unit, prior, mean = (
        model.emission,
        model.word_size,
        model.prior,
        model.mean,
    )
    batch, slots = in_words(batch, unit), emission.slots
    vocabulary = np.union1d(emission.vocabulary, batch.vocabulary)
    counts = np.zeros((len(vocabulary), len(slots)), np.float32)
    counts[np.searchsorted(vocabulary, emission.vocabulary)] = emission.counts / unit
    words = np.searchsorted(vocabulary, batch.vocabulary)
    if opening and (n_new := _count_new_topics(counts, words, batch, options, rng)):
        slots = np.append(
            slots, np.setdiff1d(np.arange(options.n_topics), slots)[:n_new]
        )
        counts, mean = np.pad(counts, [(0, 0), (0, n_new)]), np.pad(mean, (0, n_new))
        alphas = np.pad(prior.alphas, [(0, 0), (0, n_new)], constant_values=1e-3)
        alphas[0, -n_new:] = options.alpha or prior.alphas[0].mean()
        prior = replace(prior, alphas=alphas)
    eta = (
        2 * options.working_priors(batch, len(slots))[1]
        if options.eta is None
        else options.eta / unit
    )
    new, found, objective = _absorb(batch, counts, words, rate, prior, eta, rng)
    counts *= np.float32(rate.keep)
    counts[words] = new
    counts *= np.float32(unit)
    smoothing = options.eta or emission.prior
    # Now and then; halved, since the update has already smoothed the counts.
    if options.eta is None and model.history.n_batches.bit_count() == 1:
        smoothing = fit_word_prior(counts, unit * batch.word_size) / 2
    memory = batch.n_documents * (1 - rate.weight) / rate.weight
    emission = replace(
        emission, counts=counts, prior=smoothing, vocabulary=vocabulary, slots=slots
    )
    prior = prior.step(found.draws, found.sums, memory, background=not options.alpha)
    mean = mean + rate.weight * (found.proportions / found.proportions.sum() - mean)
    return model.updated(emission.compacted(), prior, mean, rate.history), objective


def _count_new_topics(
    counts: np.ndarray,
    words: np.ndarray,
    batch: Corpus,
    options: Options,
    rng: np.random.Generator,
) -> int:
    """Open topics only as the batch has need, or several would split a subject."""
    if counts.shape[1] == options.n_topics:
        return 0
    rank, _ = spectral_rank(
        find_subspace(batch, options.n_topics, options.epsilon, rng)
    )
    surprising = (
        _surprise(counts[words] / counts.sum(axis=0, dtype=float), batch) > _SURPRISING
    )
    return max(rank - counts.shape[1], int(surprising))


def _surprise(word_topic: np.ndarray, batch: Corpus) -> float:
    """Return the nats a word, beyond chance, lost by the best mix of these topics."""
    topics = word_topic + 1e-9
    mix, frequencies = np.ones(topics.shape[1]), batch.frequencies
    for _ in range(20):
        mix *= (frequencies / (topics @ mix)) @ topics
    return rel_entr(frequencies, topics @ mix).sum() - len(topics) / batch.length


def _absorb(
    batch: Corpus,
    counts: np.ndarray,
    words: np.ndarray,
    rate: Rate,
    prior: DirichletMixture,
    eta: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Totals, float]:
    """Share out a batch's words, which are the rows `words` of `counts`.

    Returns their new counts, the last pass, and the log-likelihood per word before the
    update. Each word's total becomes keep·old + gain·batch.
    """
    (keep, gain), old, k = (rate.keep, rate.gain), counts[words], counts.shape[1]
    old_totals, smoothing = np.ones(len(counts), np.float32) @ counts, len(counts) * eta
    if (unused := old_totals == 0).any():  # give them faint counts from which to grow
        faint = rng.exponential(0.1 / unused.sum(), (len(old), unused.sum()))
        old[:, unused] = batch.word_counts[:, None] * faint
        old_totals += unused * old.sum(axis=0)
    table, ones = as_table(old), np.ones(len(old), np.float32)
    found = Totals(
        *batch.blocks.total(
            sweep_block, Words.of(table, old_totals + smoothing, eta, 0), Pass(prior)
        )
    )
    objective = found.objective / batch.word_counts.sum()

    before, added = old.sum(axis=1, dtype=float) + 1e-30, batch.word_counts + 1e-30
    after = keep * before + gain * added
    stale = (keep * before / after) ** max(1, _RECENCY * min(keep / gain, 1))
    kept = table * (stale * after / before).astype(np.float32)[:, None]
    elsewhere = keep * np.maximum(old_totals - ones @ old, 0) + smoothing
    for step in range(_PASSES):
        np.multiply(found.word_counts, np.float32(gain), out=table)
        table += kept
        plan = Pass(prior, COLD.momentum)
        if step == _PASSES - 1:
            plan = plan._replace(weighed=(0, 1))
        topics = Words.of(table, elsewhere + (ones @ table)[:k], eta, gain)
        found = Totals(*batch.blocks.total(sweep_block, topics, plan))
    kept += (
        found.word_counts * ((1 - stale) * after / added).astype(np.float32)[:, None]
    )
    return kept[:, :k], found, objective
