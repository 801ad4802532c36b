"""Spikes that span fewer dimensions than their number allows: three on a line, say.

Short documents hardly show such spikes apart. Free spikes then spend the data on
noise in directions where the mixture does not vary, and the inner ones are merged
away. Held to the affine subspace that the basis found, an inner spike costs a few
parameters in place of one for each word.
"""

import numpy as np

from skmixture._basis.subspace import Subspace
from skmixture._clusters.counts import Smoothing, Spikes, plain_smoothing
from skmixture._clusters.kernel import assign
from skmixture._clusters.lp import Frame, whitened_frame
from skmixture._clusters.refine import ROUNDING, Effort, Fit, look_ahead
from skmixture._clusters.start import given_start
from skmixture._core.kmeans import cell_means, cluster
from skmixture._core.momentum import Momentum
from skmixture._data.corpus import Corpus
from skmixture._data.rows import row_sums
from skmixture._mixing.measure import onto_simplex

_MAX_SPIKES = 8
_MIN_MEAN_COUNT = 30  # of a word in a spike, for counting parameters to be fair
_MAX_CERTAINTY = 0.98  # beyond it the documents' own spikes are as good as known
_PENALTY = (
    3.0  # nats, of a coordinate or a weight; a word's probability costs 1, as in AIC
)
_WINDOW = 40  # passes


def try_subspaces(
    corpus: Corpus,
    subspace: Subspace,
    free: Fit,
    sizes: range,
    effort: Effort,
    rng: np.random.Generator,
) -> Fit:
    """Return the best of `free` and of fits within the mixture's affine subspace.

    `sizes` has the numbers of spikes that are allowed.
    """
    n_free, n_spikes = len(free.spikes.sizes), sizes[-1]
    n_words, most = len(free.spikes.words), min(n_spikes, _MAX_SPIKES)
    plentiful = free.spikes.lengths.mean() >= _MIN_MEAN_COUNT * n_words
    if not (effort.max_iter and plentiful and n_free <= most):
        return free
    frame = whitened_frame(corpus, subspace, n_spikes)
    if not 1 <= (rank := frame.words.shape[1]) < most:
        return free
    smoothing = plain_smoothing(free.spikes)._replace(dispersion=free.dispersion)

    def criterion(spikes: Spikes, dimension: int) -> tuple[float, float]:
        found = assign(
            corpus.blocks, spikes, smoothing, corpus.word_size, leave_out=False
        )
        penalty = (dimension + 1) * (
            n_words + _PENALTY * (len(spikes.sizes) - dimension)
        )
        return found.log_likelihood - penalty, found.support.sum() / corpus.n_documents

    best_score, certainty = criterion(free.spikes, n_free - 1)
    if certainty > _MAX_CERTAINTY:
        return free
    best = free
    for size in range(max(rank + 1, sizes[0]), most + 1):
        if size == n_free == rank + 1:  # within it already, but not at the top
            start = free.spikes
        else:
            start = _spread_out(corpus, frame, size, rng)
        fit = _refine_within(corpus, start, smoothing, rank, effort)
        score, _ = criterion(fit.spikes, rank)
        if score > best_score:
            best, best_score = fit, score
        elif size >= max(n_free, rank + 2):
            break
    return best


def _spread_out(
    corpus: Corpus, frame: Frame, size: int, rng: np.random.Generator
) -> Spikes:
    """Place spikes like the documents, but only as widely spread as the mixture is."""
    sample = corpus.sample(30_000, 300_000, rng)
    points = sample.counts @ frame.words / row_sums(sample.counts)[:, None]
    labels = cluster(points, sample.weights, size, 0, rng, n_iter=20)
    centres, weights = cell_means(points, sample.weights, labels)
    weights /= weights.sum()
    centres -= weights @ centres
    variances, axes = np.linalg.eigh((centres.T * weights) @ centres)
    centres = centres @ (axes / np.sqrt(np.maximum(variances, 1e-12))) @ axes.T
    components = onto_simplex(frame.mean + centres @ frame.axes.T)
    return given_start(corpus, components.T, weights).spikes


def _refine_within(
    corpus: Corpus,
    spikes: Spikes,
    smoothing: Smoothing,
    rank: int,
    effort: Effort,
) -> Fit:
    # The likelihood is nearly level in the subspace, so small gains still matter.
    n_parameters = max(len(spikes.words), ROUNDING * spikes.lengths.sum())
    momentum = Momentum(effort.tol / 20 * n_parameters, _WINDOW)
    ahead, n_iter = spikes, 0
    while n_iter < effort.max_iter and not momentum.stalled:
        n_iter += 1
        found = assign(
            corpus.blocks, ahead, smoothing, corpus.word_size, leave_out=False
        )
        previous, spikes = spikes, found.spikes.keep(found.spikes.sizes >= 1)
        spikes = Spikes.from_table(reduce_rank(spikes.table, rank), spikes.sizes)
        ahead = look_ahead(momentum, spikes, previous, found.log_likelihood)
        effort.progress(found.log_likelihood / spikes.lengths.sum())
    return Fit(spikes, smoothing.dispersion, n_iter, momentum.stalled)


def reduce_rank(table: np.ndarray, rank: int) -> np.ndarray:
    """Find likely counts, words x spikes, whose distributions span `rank` dimensions.

    Starts from the SVD, then alternates least squares weighted by Poisson variances.
    """
    if table.shape[1] <= rank + 1:
        return table
    counts = table.astype(float)
    lengths = counts.sum(axis=0)
    scales = np.sqrt(np.outer(counts.sum(axis=1) + 1, lengths))
    left, values, right = np.linalg.svd(counts / scales, full_matrices=False)
    fitted = (left[:, : rank + 1] * values[: rank + 1]) @ right[: rank + 1] * scales
    by_spike = right[: rank + 1].T * np.sqrt(lengths)[:, None]
    for _ in range(2):
        precisions = 1 / (np.maximum(fitted, 0) + 1)
        by_word = _regress(counts, precisions, by_spike)
        by_spike = _regress(counts.T, precisions.T, by_word)
        fitted = by_word @ by_spike.T
    return onto_simplex(fitted.T).T * lengths


def _regress(
    targets: np.ndarray, weights: np.ndarray, design: np.ndarray
) -> np.ndarray:
    """Fit each row of `targets` by weighted least squares on the same design."""
    grams = np.tensordot(weights, design[:, :, None] * design[:, None, :], 1)
    grams += 1e-12 * grams.max(axis=(1, 2), keepdims=True) * np.eye(design.shape[1])
    return np.linalg.solve(grams, ((weights * targets) @ design)[:, :, None])[:, :, 0]
