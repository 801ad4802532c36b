"""Fitting no more topics than the data support."""

import numpy as np
from scipy import sparse

from skmixture._basis.subspace import CLEAR_OF_NOISE, Subspace, find_subspace
from skmixture._core.holdout import judge, ladder, shrunk_components
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.products import log_likelihoods
from skmixture._mixing.measure import onto_simplex
from skmixture._mixing.tables import Rows, Words
from skmixture._topics.options import Options
from skmixture._topics.refine import refine
from skmixture._topics.start import spectral_start
from skmixture._topics.sweep import Documents, Sweeps, sweep

_CLEAR_GAP, _SMALL_GAP, _LOW_NOISE = 3.0, 1.15, 0.1
_TRIAL_ITERATIONS = 4
_TRIAL_PRECISION = (
    2.0  # Σα; if it grew with the topics, more would win by shrinking more
)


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
    if corpus.independent is not corpus:
        rows = corpus.independent
        corpus = rows.in_words(options.word_size(rows))
        subspace = find_subspace(corpus, options.n_topics, options.epsilon, rng)
    sure, settled = spectral_rank(subspace)
    if settled:
        return sure
    ranks = ladder(sure, len(subspace.values))
    trial = options._replace(max_iter=_TRIAL_ITERATIONS, epsilon=1.0)

    def contest(training: Corpus, held: Block) -> np.ndarray:
        subspace = find_subspace(training, ranks[-1], options.epsilon, rng)
        shown, hidden = _halve_by_word(held.counts, rng)
        scores = []
        for rank in ranks:
            start = spectral_start(training, subspace, rank, True, rng)
            counts = refine(training, start, rank, trial, rng).counts
            scores.append(_completion(shown, hidden, counts))
        return np.array(scores)

    return judge(corpus, ranks, contest, rng)


def _halve_by_word(
    counts: sparse.csr_array, rng: np.random.Generator
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Split rows into words to show and to hide; a repeat would give itself away."""
    shown = counts.copy()
    shown.data *= rng.random(counts.nnz) < 0.5
    shown.eliminate_zeros()
    return shown, counts - shown


def _completion(
    shown: sparse.csr_array, hidden: sparse.csr_array, counts: np.ndarray
) -> np.ndarray:
    """Return the log-probability of each row's hidden words, given those shown."""
    word_topic, sizes = shrunk_components(counts), counts.sum(axis=0, dtype=float)
    alpha = _TRIAL_PRECISION * (sizes + 1e-3) / sizes.sum()
    documents = Documents.blank(shown.shape[0], alpha)
    sweep(Rows.of(shown, None), Words.fixed(word_topic), documents, Sweeps(30, 0.6))
    proportions = onto_simplex(documents.latest[:, : len(alpha)] + alpha)
    return log_likelihoods(hidden, proportions, word_topic)
