"""Placing the atoms of a mixing measure, from a sample of documents."""

from typing import NamedTuple

import numpy as np

from skmixture._core.kmeans import cell_means, cluster
from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import narrow
from skmixture._data.passes import Block, Lanes, map_rows
from skmixture._data.rows import row_sums
from skmixture._mixing.measure import onto_simplex
from skmixture._topics.kernel import Tables
from skmixture._topics.particles import group_words, move_atoms, split_atoms
from skmixture._topics.posterior import atom_posterior, atom_table, topic_counts

FEW_TOPICS = 6  # up to here, atoms can fill the simplex and are worth moving
_MIN_ATOMS, _MOVING_ATOMS, _MAX_ATOMS = 64, 256, 1024
_TABLE_SIZE = 2**20  # atoms x words, which every call of `transform` may tabulate
_STRETCH = 1.05  # undoes the prior's pull on documents' estimates


class Atoms(NamedTuple):
    """Places, as coordinates in terms of some components, and their weights."""

    coordinates: np.ndarray
    weights: np.ndarray


def atom_budget(n_words: int, n_topics: int) -> int:
    """Return the most atoms that a measure may have."""
    if n_topics > FEW_TOPICS:
        return max(_MIN_ATOMS, n_topics + n_topics // 4)
    return int(np.clip(_TABLE_SIZE // n_words, _MIN_ATOMS, _MAX_ATOMS))


def coarsen(
    atoms: Atoms, most: int, epsilon: float, rng: np.random.Generator, n_iter: int = 2
) -> Atoms:
    """Merge points into an ε-net of at most `most` atoms."""
    centres, masses = cell_means(
        *atoms, cluster(*atoms, most, epsilon / 2, rng, n_iter)
    )
    return Atoms(centres, masses / masses.sum())


def project_documents(
    sample: Block, projector: np.ndarray, epsilon: float, rng: np.random.Generator
) -> Atoms:
    """Take the projected documents themselves as atoms, as LRSS §5 does."""
    points = sample.counts @ projector / row_sums(sample.counts)[:, None]
    most = atom_budget(*projector.shape)
    return coarsen(Atoms(points, sample.weights), most, epsilon, rng)


def deconvolve(
    sample: Block,
    word_topic: np.ndarray,
    alpha: float,
    epsilon: float,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Atoms:
    """Learn the distribution of the topic proportions behind a sample's documents."""
    k, most = word_topic.shape[1], atom_budget(*word_topic.shape)
    if k == 1:
        return Atoms(np.ones((1, 1)), np.ones(1))
    if moving := k <= FEW_TOPICS:
        sample, word_topic = group_words(sample, word_topic, rng)
    else:
        sample, word_topic = narrow(sample, word_topic)
    tables = Tables.fixed(word_topic, np.full(k, alpha))
    found = map_rows(
        lambda rows: topic_counts(rows, tables).latest, sample.counts, thread_map
    )
    points = Atoms(onto_simplex(found[:, :k] + alpha * moving), sample.weights)
    size = min(most, max(2 * k, int(sample.weights.sum() / 10)))
    if not moving:
        return _reweigh(sample, word_topic, coarsen(points, size, epsilon, rng))
    places, weights = coarsen(points, min(size, _MOVING_ATOMS), epsilon, rng)
    places += (_STRETCH - 1) * (places - weights @ places)
    places, weights = move_atoms(
        Lanes.split(sample, thread_map), word_topic, places, weights
    )
    if 32 <= len(weights) <= most // 4:
        places, weights = split_atoms(places, weights)
    return coarsen(Atoms(places, weights), most, epsilon, rng, n_iter=0)


def _reweigh(sample: Block, word_topic: np.ndarray, atoms: Atoms) -> Atoms:
    """Take a few EM steps on the weights of fixed atoms."""
    table = atom_table(atoms.coordinates, word_topic)
    posterior, _ = atom_posterior(sample.counts, table, atoms.weights)
    factors = np.ones_like(atoms.weights)
    for _ in range(5):
        factors *= (sample.weights / (posterior @ factors)) @ posterior / atoms.weights
        factors /= sample.weights.sum()
    return Atoms(atoms.coordinates, atoms.weights * factors)
