"""The start: too many clusters in the spectral basis, merged down to k."""

import numpy as np

from skmixture._basis.subspace import Subspace
from skmixture._clusters.counts import Spikes, stray_word_smoothing
from skmixture._clusters.kernel import assign
from skmixture._clusters.merge import closest_pairs, join
from skmixture._core.kmeans import cluster
from skmixture._core.simd import WIDTH, padded
from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block, Lanes
from skmixture._data.products import project

_SAMPLE_ROWS, _SAMPLE_NONZEROS = 50_000, 2_000_000
_ROWS_PER_CELL = 2
_MERGED_EACH_PASS = 0.2
_MIN_SIZE = 0.3  # documents


def basis_size(n_spikes: int) -> int:
    """Return the number of axes in which to look for clusters.

    A few dozen tell hundreds of spikes apart; more only add noise and time.
    """
    return min(2 * n_spikes, 26 if n_spikes <= 500 else 58)


def spectral_start(
    corpus: Corpus,
    subspace: Subspace,
    n_spikes: int,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Spikes:
    """Find at most `n_spikes` spikes in a bounded sample of the corpus.

    k-means with k centres splits some clusters and lumps others together. EM can undo
    neither, but merging undoes splits, so the start has spikes to spare.
    """
    sample = corpus.sample(_SAMPLE_ROWS, _SAMPLE_NONZEROS, rng)
    ample = min(4 * n_spikes + 8, n_spikes + n_spikes // 4 + 56)
    affordable = max(n_spikes, int(sample.weights.sum() / _ROWS_PER_CELL))
    n_cells = min(-(-ample // WIDTH) * WIDTH, affordable) if n_spikes > 1 else 1
    spikes = _cluster(sample, subspace, n_cells, corpus.word_size, rng)

    blocks, first = Lanes.split(sample, thread_map), True
    while len(spikes.sizes) > n_spikes:
        smoothing = stray_word_smoothing(spikes)
        spikes = assign(blocks, spikes, smoothing, corpus.word_size).spikes
        spikes = spikes.keep(spikes.sizes >= _MIN_SIZE)
        excess = len(spikes.sizes) - n_spikes
        if excess > 0 and not first:
            n_pairs = min(excess, 1 + int(len(spikes.sizes) * _MERGED_EACH_PASS))
            spikes = join(spikes, closest_pairs(spikes)[:n_pairs], spikes.sizes > 0)
        first = False
    return spikes


def _cluster(
    rows: Block,
    subspace: Subspace,
    n_cells: int,
    word_size: float,
    rng: np.random.Generator,
) -> Spikes:
    """Run k-means on the directions of the rows in the basis."""
    words = subspace.projector
    points = project(rows.counts, padded(words, np.float32))
    points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None] + 1e-30
    labels = cluster(points, rows.weights, n_cells, 0, rng)
    spikes = Spikes.from_labels(rows, labels, word_size)
    return spikes.keep(spikes.sizes > 0)


def given_start(corpus: Corpus, components: np.ndarray, weights: np.ndarray) -> Spikes:
    """Share the corpus among given distributions, which are words x spikes."""
    table = components * (weights * corpus.length)
    return Spikes.from_table(table, weights * corpus.n_documents)
