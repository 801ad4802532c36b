"""Fitting no more topics than the data support."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skmixture._basis.subspace import CLEAR_OF_NOISE, Subspace, find_subspace
from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import Corpus, as_corpus, independent_draws, split_sample
from skmixture._data.products import log_likelihoods
from skmixture._data.thinning import halve
from skmixture._mixing.measure import onto_simplex
from skmixture._topics.fit import Settings, Topics, refine_topics
from skmixture._topics.kernel import Tables
from skmixture._topics.posterior import topic_counts
from skmixture._topics.start import rotated_shares

_CLEAR_GAP, _SMALL_GAP, _LOW_NOISE = 3.0, 1.15, 0.1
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


def spectral_rank(subspace: Subspace) -> tuple[int, bool]:
    """Count the eigenvalues that are surely signal, and say if that settles it."""
    values, noise = subspace.values, subspace.noise
    sure = max(1, int((values > CLEAR_OF_NOISE * noise).sum()))
    # The mean's eigenvalue is about 1 whatever the mixture, so it shows no gap.
    if sure == len(values) or (
        sure > 1 and values[sure - 1] > _CLEAR_GAP * values[sure]
    ):
        return sure, True
    if noise < _LOW_NOISE:
        # Here the edge is accurate, and noise crowds it, so a small step is signal too.
        steps = values > _SMALL_GAP * np.maximum(np.append(values[1:], 0), noise)
        sure = max([sure, *(1 + np.flatnonzero(steps)).tolist()])
    return sure, sure == len(values) or (sure == 1 and values[1] < _LOW_NOISE)


def generous_rank(subspace: Subspace) -> int:
    """Count the topics by the eigenvalues alone, keeping them all if in doubt."""
    sure, settled = spectral_rank(subspace)
    return sure if settled else len(subspace.values)


def supported_rank(
    corpus: Corpus,
    subspace: Subspace,
    settings: Settings,
    epsilon: float,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> int:
    """Count the topics worth fitting; a surplus would split true ones.

    Where the eigenvalues leave it in doubt, held-out documents decide.
    """
    values, (sure, settled) = subspace.values, spectral_rank(subspace)
    if settled:
        return sure
    sample = corpus.sample(50_000, 1_000_000, rng)
    draws = independent_draws(sample, corpus.frequencies, corpus.n_documents)
    kept, held = split_sample(sample, 0.2, rng, draws)
    if kept is held:
        return len(values)
    training = as_corpus(kept, corpus, narrowed=False)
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
