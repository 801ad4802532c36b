"""Fitting no more topics than the data support."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skmixture._data.blocks import Lanes, ThreadMap
from skmixture._data.corpus import Corpus, split_sample, summarise
from skmixture._data.products import log_likelihoods
from skmixture._data.thinning import halve
from skmixture._measure import onto_simplex
from skmixture._moments.subspace import CLEAR_OF_NOISE, Subspace, find_subspace
from skmixture._topics.posterior import topic_counts
from skmixture._topics.refine import Settings, Topics, refine_topics
from skmixture._topics.start import rotated_shares
from skmixture._topics.sweep import Tables

_CLEAR_GAP = 3.0
_TRIAL_PASSES = 15


def fit_topics(
    corpus: Corpus,
    subspace: Subspace,
    rank: int,
    settings: Settings,
    progress: Callable[[float], None] = lambda objective: None,
) -> Topics:
    """Fit `rank` topics, starting from a few more where the subspace offers them."""
    if rank == 1:
        return Topics(corpus.word_counts[:, None], 1, True)
    vectors = subspace.vectors[:, :rank]
    if rank == len(subspace.values) and settings.max_iter:
        vectors = np.hstack([vectors, subspace.spare])
    start = rotated_shares(vectors, corpus.frequencies) * corpus.word_counts[:, None]
    return refine_topics(corpus, start, rank, settings, progress)


def supported_rank(
    corpus: Corpus,
    subspace: Subspace,
    settings: Settings,
    epsilon: float,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> int:
    """Count the topics worth fitting; a surplus would split true ones.

    Eigenvalues settle it when all are clear of the noise, or when a wide gap parts
    those that are from the rest. Otherwise held-out documents decide.
    """
    values = subspace.values
    sure = max(1, int((values > CLEAR_OF_NOISE * subspace.noise).sum()))
    if sure == len(values) or (
        sure > 1 and values[sure - 1] > _CLEAR_GAP * values[sure]
    ):
        return sure
    kept, held = split_sample(corpus.sample(50_000, 1_000_000, rng), 0.2, rng)
    if kept is held:
        return len(values)
    training = summarise(Lanes.split(kept, thread_map), corpus.vocabulary)
    subspace = find_subspace(training, len(values), epsilon, rng)
    shown, hidden = halve(held.counts, rng)
    settings = settings._replace(max_iter=_TRIAL_PASSES)

    def predictions(rank: int) -> np.ndarray:
        counts = fit_topics(training, subspace, rank, settings).counts
        alpha, eta = settings.working_priors(training, rank)
        # Or surplus topics would win just by bringing more of the prior's counts.
        priors = (eta, eta * len(values) / rank)
        trials = [_completion(shown, hidden, counts, alpha, prior) for prior in priors]
        return max(trials, key=lambda trial: held.weights @ trial)

    ranks = sorted(
        {sure, sure + (sure < 10), round((sure * len(values)) ** 0.5), len(values)}
    )
    chosen, best = sure, predictions(sure)
    for rank in ranks[1:]:
        trial = predictions(rank)
        gains = trial - best
        if held.weights @ gains > np.sqrt(
            held.weights @ gains**2
        ):  # one standard error
            chosen, best = rank, trial
    return chosen


def _completion(
    shown: sparse.csr_array,
    hidden: sparse.csr_array,
    counts: np.ndarray,
    alpha: float,
    eta: float,
) -> np.ndarray:
    """Return the log-probability of each row's hidden words, given those shown."""
    word_topic, k = onto_simplex(counts.T + eta).T, counts.shape[1]
    found = topic_counts(shown, Tables.fixed(word_topic, np.full(k, alpha))).latest
    proportions = onto_simplex(found[:, :k] + alpha)
    return log_likelihoods(hidden, proportions, word_topic)
