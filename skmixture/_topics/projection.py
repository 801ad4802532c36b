"""LRSS §5: the projected documents are themselves the measure."""

import numpy as np

from skmixture._core.kmeans import cell_means
from skmixture._data.corpus import Corpus
from skmixture._data.rows import row_sums
from skmixture._mixing.measure import onto_simplex
from skmixture._topics.model import Atoms, TopicModel

_MAX_ATOMS, _MAX_NONZEROS = 10_000, 10_000_000


def project_documents(
    corpus: Corpus, model: TopicModel, rng: np.random.Generator
) -> Atoms:
    """Project a sample on the basis, and merge the points in each cell of size ε."""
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
