"""Fitting no more topics than the data support."""

import numpy as np
from scipy import sparse

from skmixture._basis.subspace import CLEAR_OF_NOISE, Subspace, find_subspace
from skmixture._data.corpus import Corpus, as_corpus, independent_draws, split_sample
from skmixture._data.products import log_likelihoods
from skmixture._data.thinning import halve
from skmixture._mixing.kernel import Rows, Words
from skmixture._mixing.measure import onto_simplex
from skmixture._topics.options import Options
from skmixture._topics.refine import refine
from skmixture._topics.start import spectral_start
from skmixture._topics.sweep import Documents, Sweeps, sweep

_CLEAR_GAP, _SMALL_GAP, _LOW_NOISE = 3.0, 1.15, 0.1
_TRIAL_ITERATIONS = 4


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
    options: Options,
    rng: np.random.Generator,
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
    subspace = find_subspace(training, len(values), options.epsilon, rng)
    shown, hidden = halve(held.counts, rng)
    options = options._replace(max_iter=_TRIAL_ITERATIONS, epsilon=1.0)

    def predictions(rank: int) -> np.ndarray:
        start = spectral_start(training, subspace, rank, True, rng)
        counts = refine(training, start, rank, options, rng).counts
        alpha, eta = options.working_priors(training, rank)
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
    documents = Documents.blank(shown.shape[0], np.full(k, alpha))
    sweep(Rows.of(shown, None), Words.fixed(word_topic), documents, Sweeps(30, 0.6))
    proportions = onto_simplex(documents.latest[:, :k] + alpha)
    return log_likelihoods(hidden, proportions, word_topic)
