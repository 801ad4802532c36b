"""Measures that are given atom by atom."""

import numpy as np

from skmixture._core.kmeans import cell_means
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block, Lanes
from skmixture._data.rows import narrow_rows, row_sums
from skmixture._mixing.atoms import group_words, move_atoms
from skmixture._mixing.measure import onto_simplex
from skmixture._topics.model import Atoms, TopicModel

_MAX_ATOMS, _MAX_NONZEROS = 10_000, 10_000_000
MOVING_ATOMS = 256  # worth moving while they put three on each axis of the simplex
_MOVING_ROWS, _MOVING_NONZEROS = 20_000, 400_000


def project_documents(
    corpus: Corpus, model: TopicModel, rng: np.random.Generator
) -> Atoms:
    """Take the projected documents as atoms (LRSS §5), merged in cells of size ε."""
    basis, sample = model.basis, corpus.sample(_MAX_ATOMS, _MAX_NONZEROS, rng)
    projector = basis.axes / basis.shares[:, None]
    points = sample.counts @ projector / row_sums(sample.counts)[:, None]
    cells = np.floor(points * np.sqrt(basis.n_kept) / model.epsilon)
    labels = np.unique(cells, return_inverse=True, axis=0)[1].ravel()
    points, weights = cell_means(points, sample.weights, labels)
    words = np.searchsorted(basis.vocabulary, model.emission.vocabulary)
    topics = model.emission.probabilities().T @ projector[words]
    proportions = model.emission.in_slots(onto_simplex(points @ np.linalg.pinv(topics)))
    return Atoms(points, True, proportions, weights / weights.sum())


def move_prior(corpus: Corpus, model: TopicModel, rng: np.random.Generator) -> Atoms:
    """Quantise the prior, and sharpen its atoms on a sample."""
    sample, emission = (
        corpus.sample(_MOVING_ROWS, _MOVING_NONZEROS, rng),
        model.emission,
    )
    counts, words = narrow_rows(
        sample.counts, np.searchsorted(corpus.vocabulary, emission.vocabulary)
    )
    sample, word_topic = group_words(
        Block(counts, sample.weights), emission.probabilities(words), rng
    )
    atoms = model.prior.quantise(model.epsilon, MOVING_ATOMS)
    places, weights = move_atoms(
        Lanes.split(sample, corpus.thread_map), word_topic, *atoms
    )
    return Atoms(
        emission.in_slots(places),
        False,
        emission.in_slots(onto_simplex(places)),
        weights,
    )
