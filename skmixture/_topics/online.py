"""Taking one batch of a stream into the topics."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from skmixture._basis.subspace import find_subspace
from skmixture._core.agglomerate import NO_PAIRS
from skmixture._core.online import History, Rate, Schedule, fit_online, starting_sample
from skmixture._core.parts import (
    Groups,
    Parts,
    Rules,
    Vocabulary,
    regroup,
)
from skmixture._data.corpus import Corpus
from skmixture._mixing.dirichlets import DirichletMixture
from skmixture._mixing.tables import Words
from skmixture._topics.births import Known, find_news, seed_topics
from skmixture._topics.fit import fit
from skmixture._topics.keywords import anchor
from skmixture._topics.kinds import renew_kinds
from skmixture._topics.merge import choice_entropy
from skmixture._topics.model import TopicModel
from skmixture._topics.options import Options
from skmixture._topics.passes import COLD, Pass, Totals, sweep_block
from skmixture._topics.rank import generous_rank, spectral_rank
from skmixture._topics.smoothing import fit_word_prior
from skmixture._topics.start import spectral_start
from skmixture._topics.sweep import as_table

_PASSES = 3
# Early words were shared out between worse topics, so a word's shares follow its
# latest occurrences this many times faster than its total does.
_RECENCY = 4.0
_START_ITERATIONS = 25
_SAMPLE_ROWS = 2000
_MIXED = 0.8  # 1 in theory, but words were assigned so as to be told apart
_URGENT = 0.5  # a novelty that cannot wait for the next review
_SMOOTHED = 20  # topics; more divide as much η, or one would take all the rare words
_OUTGROWN = 4  # a batch that multiplies the documents so is worth a start of its own
_UNUSED = 1e-4  # the α of a new part, in the kinds that were there before


def take_batch(
    model: TopicModel | None,
    batch: Corpus,
    options: Options,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> TopicModel:
    """Start a stream with its first batch, or continue it."""
    if model is None:
        return fit(batch, options, rng, progress, stream=not options.prune)
    rate = schedule.rate(model.history, batch)
    return update(model, batch, rate, options, rng)[0]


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
    step, effort = (
        partial(update, options=options, rng=rng),
        (options.max_iter, options.tol),
    )
    model = fit_online(corpus, model, step, schedule, *effort, progress, rng)
    return model.by_weight() if init is None else model


def update(
    model: TopicModel,
    batch: Corpus,
    rate: Rate,
    options: Options,
    rng: np.random.Generator,
) -> tuple[TopicModel, float]:
    """Take in a batch; also return its log-likelihood per word before the update.

    This is CVB0 on the batch alone, with the counts of earlier batches held fixed.
    """
    emission, unit, k = model.emission, model.word_size, options.n_topics
    batch = batch.balanced.in_words(unit / batch.evidence.scale)
    parts = model.history.parts or Parts.of(
        emission.counts / np.float32(unit),
        model.mean * model.history.effective_documents,
        emission.slots,
    )
    words = Vocabulary.of(emission.vocabulary, batch.vocabulary)
    alpha, eta = options.working_priors(batch, k)
    # A few words spread over many topics leave no trace, and the topics would melt.
    softness = min(1, 1.4 * parts.lengths.sum() / parts.sizes.sum() / k)
    alpha = options.alpha or alpha * softness**2
    eta = options.eta / unit if options.eta else eta * min(softness, _SMOOTHED / k)
    old = Known(parts.counts_in_batch(words), parts.lengths, eta, len(words.columns))
    seeds, novelty = _seeds(batch, old, model.history, rate, options, rng)
    n_births = seeds.shape[1]
    alphas = parts.alphas if model.history.parts else model.prior.alphas
    alphas = np.hstack([alphas, np.full((len(alphas), n_births), _UNUSED)])
    if options.alpha:
        alphas[0] = options.alpha
    n_kinds = options.n_kinds(k, rate.history.n_documents)

    def renew(found: Totals) -> DirichletMixture:
        """Return a prior that gives the batch's kinds, and the new parts, a chance."""
        prior = DirichletMixture(alphas, model.prior.weights)
        if n_kinds and (rate.review or n_births):
            rows, weights = (
                np.vstack(found.rows) + alpha,
                np.concatenate(found.row_weights),
            )
            prior = renew_kinds(
                prior, rows, weights, n_kinds, n_births, rate.weight, rng
            )
        opened = prior.alphas.copy()
        opened[0] = np.maximum(opened[0], alphas[0].mean() * novelty)
        return replace(prior, alphas=opened)

    if (keywords := options.keywords) is not None:
        totals = parts.counts.sum(axis=1) * keywords.emphasis
        penalties = keywords.penalties(emission.vocabulary, totals, parts.lengths)
        old = old._replace(penalties=np.append(penalties, np.ones(n_births)))
    counts, found, prior = _absorb(batch, old, seeds, alpha, novelty, rate, renew)
    prior = replace(prior, alphas=np.vstack([alphas[0], prior.alphas[1:]]))
    memory = batch.n_documents * (1 - rate.weight) / rate.weight
    prior = prior.step(found.draws, found.sums, memory, background=not options.alpha)
    rows, weights = np.vstack(found.rows), np.concatenate(found.row_weights)
    rows = rows / (rows.sum(axis=1, keepdims=True) + 1e-30)
    overlaps = (rows.T * weights) @ rows * (batch.n_documents / weights.sum())
    sizes, overlaps = rate.gain * found.proportions, rate.gain * overlaps
    parts = parts.blended(rate.keep, words, counts, sizes, overlaps)
    parts = replace(parts, alphas=prior.alphas)
    if options.keywords is not None:
        anchor(parts.counts, *options.keywords.locate(words.columns))
    if n_births or (rate.review and (options.prune or len(emission.slots) < k)):
        n_needed = cache(partial(_count_needed, model, batch, options, rng))
        parts = regroup(
            parts, Rules(_costs, partial(_needless, n_needed), k, options.n_named)
        )

    history = replace(rate.history, parts=parts)
    model = _showing(model, history, words.columns, prior, batch.word_size, options)
    return model, found.objective


def _seeds(
    batch: Corpus,
    old: Known,
    history: History,
    rate: Rate,
    options: Options,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Return the word counts from which new parts start, and the batch's novelty."""
    none, k = old.counts[:, :0], options.n_topics
    if not rate.births or k == 1:
        return none, 0.0
    before, after = history.n_documents, rate.history.n_documents
    if after > _OUTGROWN * before and batch.n_rows > k:
        subspace = find_subspace(batch, k, options.epsilon, rng)
        size = generous_rank(subspace)
        return spectral_start(batch, subspace, size, False, rng), 1.0
    news = find_news(batch, old, rate.weight, rng)
    if not rate.review and news.novelty < _URGENT:
        return none, news.novelty
    return seed_topics(news, k - len(old.lengths), k, rng), news.novelty


def _showing(
    model: TopicModel,
    history: History,
    vocabulary: np.ndarray,
    prior: DirichletMixture,
    word_size: float,
    options: Options,
) -> TopicModel:
    """Make the components of the history's parts the topics of the model."""
    assert history.parts is not None
    shown, emission, unit = history.parts.components(), model.emission, model.word_size
    counts = shown.counts if unit == 1 else shown.counts * np.float32(unit)
    smoothing = options.eta or emission.prior
    # Now and then; halved, since the update has already smoothed the counts.
    if options.eta is None and model.history.n_batches.bit_count() == 1:
        smoothing = fit_word_prior(counts, unit * word_size) / 2
    emission = replace(
        emission,
        counts=counts,
        prior=smoothing,
        vocabulary=vocabulary,
        slots=shown.owners,
    )
    prior, mean = replace(prior, alphas=shown.alphas), shown.sizes / shown.sizes.sum()
    if options.alpha:  # a sum of parts would have a multiple of it
        given = np.full(len(mean), options.alpha)
        prior = replace(prior, alphas=np.vstack([given, prior.alphas[1:]]))
    return model.updated(emission, prior, mean, history)


def _absorb(
    batch: Corpus,
    old: Known,
    seeds: np.ndarray,
    alpha: float,
    novelty: float,
    rate: Rate,
    renew: Callable[[Totals], DirichletMixture],
) -> tuple[np.ndarray, Totals, DirichletMixture]:
    """Share out a batch's words among the old parts and those that `seeds` start.

    Returns the words' new counts, the last pass with the first's objective a word, and
    the prior that it weighed. Each word's total becomes keep·old + gain·batch.
    """
    keep, gain, n_old = float(rate.keep), float(rate.gain), len(old.lengths)
    table, ones = (
        as_table(np.hstack([old.counts, seeds])),
        np.ones(len(seeds), np.float32),
    )
    elsewhere = np.maximum(old.lengths - ones @ old.counts, 0)
    elsewhere = np.append(elsewhere, np.zeros(seeds.shape[1]))

    def sweep(plan: Pass, keep: float, own: float) -> Totals:
        lengths = keep * elsewhere + (ones @ table)[: len(elsewhere)]
        totals = (lengths + old.n_words * old.prior) * old.penalties
        words = Words.of(table, totals, old.prior, own)
        return Totals(*batch.blocks.total(sweep_block, words, plan))

    prior = DirichletMixture.single(np.full(len(elsewhere), alpha))
    plan = Pass(prior, stride=1 + batch.n_rows // _SAMPLE_ROWS)
    found = sweep(plan, 1, 0)
    objective = found.objective / batch.word_counts.sum()

    # Only the topics that the batch uses give up their old shares of a word, and not
    # to a batch on new subjects, which is no better judge of them.
    usage = (
        (ones @ found.word_counts)[:n_old] * old.lengths.sum() / batch.word_counts.sum()
    )
    presence = np.minimum(1.5 * usage / (old.lengths + 1e-9), 1).astype(np.float32)
    fading = max(0, _RECENCY * min(keep / gain, 1) - 1) * (1 - novelty) ** 3
    before = keep * (old.counts @ presence)
    added = gain * batch.restore_phrases(batch.word_counts[:, None])[:, 0] + 1e-30
    lost = 1 - (before / (before + added)) ** fading
    kept = np.zeros_like(table)
    kept[:, :n_old] = old.counts * (
        keep - np.outer((keep * lost).astype(np.float32), presence)
    )
    plan = plan._replace(momentum=COLD.momentum)
    for step in range(_PASSES):
        np.multiply(found.word_counts, np.float32(gain), out=table)
        table += kept
        if step == _PASSES - 1:
            plan = plan._replace(prior=renew(found), weighed=(0, 1))
        found = sweep(plan, keep, gain)
    factors = (gain + gain * lost * before / added).astype(np.float32)
    kept += batch.restore_phrases(found.word_counts) * factors[:, None]
    return kept, found._replace(objective=objective), plan.prior


def _count_needed(
    model: TopicModel, batch: Corpus, options: Options, rng: np.random.Generator
) -> int:
    """Count the topics that the batch's spectrum shows, however faint they are."""
    k, n_kept = options.n_topics, 0 if options.prune else len(model.mean)
    if n_kept == k:
        return k
    sure, settled = spectral_rank(find_subspace(batch, k, options.epsilon, rng))
    return max(sure, n_kept) if settled or options.prune or sure == 1 else k


def _costs(groups: Groups) -> np.ndarray:
    """Price the choice between two topics, as far as words and documents tell it."""
    by_word, by_document = groups.mixing()
    entropy = choice_entropy(groups.lengths + 1e-9)
    return entropy * (1.001 - by_word) * (1.001 - by_document)


def _needless(
    n_needed: Callable[[], int], groups: Groups, costs: np.ndarray
) -> np.ndarray:
    """Find two topics that could be one, split at random.

    A word and its document would then be independent, and so together could tell no
    more than all of the choice between the two.
    """
    costs = np.where(groups.mixing().sum(axis=0) > _MIXED, costs, np.inf)
    np.fill_diagonal(costs, np.inf)
    if costs.min() == np.inf or len(costs) <= n_needed():
        return NO_PAIRS
    return np.sort([np.unravel_index(costs.argmin(), costs.shape)])
