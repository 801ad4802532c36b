"""The start: too many clusters in the spectral basis, merged down to k."""

import numpy as np
from scipy import sparse

from skmixture._basis.subspace import Subspace
from skmixture._clusters.counts import Spikes
from skmixture._clusters.kernel import assign
from skmixture._clusters.merge import merging_costs
from skmixture._clusters.refine import Fit
from skmixture._clusters.smoothing import Dispersion, stray_word_smoothing
from skmixture._core.agglomerate import agglomerate
from skmixture._core.kmeans import cluster
from skmixture._core.simd import padded
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block, Lanes
from skmixture._data.products import project
from skmixture._data.runs import map_rows

SAMPLE_ROWS, SAMPLE_NONZEROS = 50_000, 2_000_000
_MERGED_EACH_PASS = 0.3
_MIN_SIZE = 0.3  # documents


def basis_size(n_spikes: int) -> int:
    """Return the number of axes in which to look for clusters.

    A few dozen tell hundreds of spikes apart; more only add noise and time.
    """
    return min(2 * n_spikes, 26 if n_spikes <= 500 else 58)


def spectral_start(
    corpus: Corpus, subspace: Subspace, n_spikes: int, rng: np.random.Generator
) -> Fit:
    """Find at most `n_spikes` spikes in a bounded sample of the corpus.

    k-means with k centres splits some clusters and lumps others together. EM can undo
    neither, but merging undoes splits, so the start has spikes to spare.
    """
    sample = corpus.sample(SAMPLE_ROWS, SAMPLE_NONZEROS, rng)
    n_cells = _count_cells(n_spikes, sample.weights.sum())
    spikes = _cluster(sample, subspace, n_cells, corpus, rng)
    return merge_down(corpus, sample, Fit(spikes), n_spikes, settle=True)


def _count_cells(n_spikes: int, n_documents: float) -> int:
    """More cells give better optima, while they have a few dozen documents each."""
    spare = min(
        3 * n_spikes + 24, 170, 8 + n_documents / 24, n_documents / 2 - n_spikes
    )
    return n_spikes + int(max(spare, 0)) if n_spikes > 1 else 1


def merge_down(
    corpus: Corpus, sample: Block, start: Fit, n_spikes: int, *, settle: bool = False
) -> Fit:
    """Merge close spikes, with a pass between rounds; `settle` starts with one."""
    blocks, spikes = Lanes.split(sample, corpus.thread_map), start.spikes
    dispersion = Dispersion(blocks, corpus, start.dispersion)

    def improve(spikes: Spikes) -> Spikes:
        if len(spikes.sizes) <= n_spikes:
            return spikes
        dispersion.update(spikes)
        smoothing = stray_word_smoothing(spikes)._replace(dispersion=dispersion.value)
        spikes = assign(blocks, spikes, smoothing, corpus.word_size).spikes
        return spikes.keep(spikes.sizes >= _MIN_SIZE)

    def merge(spikes: Spikes, pairs: np.ndarray) -> Spikes:
        return improve(spikes.keep(spikes.sizes > 0, pairs))

    if settle:
        spikes = improve(spikes)
    spikes = agglomerate(spikes, n_spikes, merging_costs, merge, _MERGED_EACH_PASS)
    return Fit(spikes, dispersion.value)


def _cluster(
    rows: Block,
    subspace: Subspace,
    n_cells: int,
    corpus: Corpus,
    rng: np.random.Generator,
) -> Spikes:
    """Run k-means on the directions of the rows in the basis."""
    projector, thread_map = padded(subspace.projector, np.float32), corpus.thread_map

    def directions(counts: sparse.csr_array) -> np.ndarray:
        points = project(counts, projector)
        return points / (
            np.sqrt(np.einsum("ij,ij->i", points, points))[:, None] + 1e-30
        )

    points = map_rows(directions, rows.counts, thread_map)
    labels = cluster(points, rows.weights, n_cells, 0, rng, thread_map=thread_map)
    spikes = Spikes.from_labels(rows, labels, corpus.word_size, thread_map)
    return spikes.keep(spikes.sizes > 0)


def given_start(corpus: Corpus, components: np.ndarray, weights: np.ndarray) -> Fit:
    """Divide the corpus among given distributions, which are words x spikes."""
    table = components * (weights * corpus.length)
    spikes = Spikes.from_table(table, weights * corpus.n_documents)
    return Fit(spikes._replace(thread_map=corpus.thread_map))
