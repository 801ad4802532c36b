"""The prior over topic proportions: atoms, and a Dirichlet behind them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from skmixture._data.blocks import Block, Lanes, ThreadMap, map_rows
from skmixture._data.corpus import Corpus, hold_out
from skmixture._data.rows import keep_columns, row_sums, used_columns
from skmixture._measure import onto_simplex
from skmixture._refine.kmeans import cell_means, cluster
from skmixture._topics.particles import group_words, move_atoms, split_atoms
from skmixture._topics.posterior import (
    FEW_TOPICS,
    DirichletPosterior,
    Prior,
    atom_posterior,
    atom_table,
    blend,
    dirichlet_posterior,
    topic_counts,
)
from skmixture._topics.priors import fit_dirichlet
from skmixture._topics.sweep import Tables

_MOVING_ATOMS, _MOVING_ROWS = 256, 20_000
_TABLE_SIZE = 2**20  # atoms x words, which every call of `transform` may tabulate
_MIN_ATOMS, _MAX_ATOMS = 64, 1024
_STRETCH = 1.15  # undoes the prior's pull on documents' estimates


class Atoms(NamedTuple):
    """Places, as coordinates in terms of some components, and their weights."""

    coordinates: np.ndarray
    weights: np.ndarray


def atom_budget(n_words: int, n_topics: int) -> int:
    """Return the most atoms that a measure may have."""
    if n_topics > FEW_TOPICS:
        return max(_MIN_ATOMS, n_topics + n_topics // 4)
    return int(np.clip(_TABLE_SIZE // n_words, _MIN_ATOMS, _MAX_ATOMS))


def coarsen(atoms: Atoms, most: int, epsilon: float, rng: np.random.Generator) -> Atoms:
    """Merge points into an ε-net of at most `most` atoms."""
    labels = cluster(*atoms, most, epsilon / 2, rng)
    centres, masses = cell_means(*atoms, labels)
    return Atoms(centres, masses / masses.sum())


def narrow(sample: Block, word_topic: np.ndarray) -> tuple[Block, np.ndarray]:
    """Keep only the words that a sample uses, in it and in a table."""
    words = used_columns(sample.counts)
    return Block(keep_columns(sample.counts, words), sample.weights), word_topic[words]


def refit_concentration(
    sample: Block, posterior: DirichletPosterior, alpha: np.ndarray
) -> np.ndarray:
    """Fit the Dirichlet to a sample's topic counts."""
    lengths = row_sums(sample.counts)
    return fit_dirichlet(
        posterior.counts, posterior.presence, lengths, sample.weights, alpha
    )


def fit_concentration(
    sample: Block, word_topic: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    """Alternate between inferring a sample's topics and fitting their Dirichlet."""
    sample, word_topic = narrow(sample, word_topic)
    for _ in range(2):
        posterior = dirichlet_posterior(
            sample.counts, Tables.fixed(word_topic, alpha), alpha
        )
        alpha = refit_concentration(sample, posterior, alpha)
    return alpha


def draw_samples(
    corpus: Corpus, n_topics: int, rng: np.random.Generator
) -> tuple[Block, Block]:
    """Draw rows on which to place the atoms, and others on which to judge them."""
    if n_topics <= FEW_TOPICS:
        sample = corpus.sample(_MOVING_ROWS, 400_000, rng)
    else:
        size = max(2000, 10 * n_topics, corpus.n_rows // 50)
        sample = corpus.sample(
            min(size, _MOVING_ROWS), max(60_000, 600 * n_topics), rng
        )
    held = hold_out(sample.weights, min(0.2, 500 / len(sample.weights)), rng)
    if not held.any() or not (sample.weights - held).any():
        return sample, sample
    kept, held = (
        Block(sample.counts[weights > 0], weights[weights > 0])
        for weights in (sample.weights - held, held)
    )
    return kept, held


def deconvolve(
    sample: Block,
    word_topic: np.ndarray,
    alpha: float,
    epsilon: float,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Atoms:
    """Learn the distribution of the topic proportions behind a sample's documents."""
    n_words, k = word_topic.shape
    if k == 1:
        return Atoms(np.ones((1, 1)), np.ones(1))
    most = atom_budget(n_words, k)
    if moving := k <= FEW_TOPICS:
        counts, word_topic = group_words(sample.counts, word_topic, rng)
        sample = Block(counts, sample.weights)
    else:
        sample, word_topic = narrow(sample, word_topic)
    tables = Tables.fixed(word_topic, np.full(k, alpha))
    found = map_rows(
        lambda rows: topic_counts(rows, tables).latest, sample.counts, thread_map
    )
    points = Atoms(
        onto_simplex(found[:, :k] + (alpha if moving else 0.0)), sample.weights
    )
    n_supported = max(2 * k, int(sample.weights.sum() / 10))
    atoms = coarsen(
        points, min(most, _MOVING_ATOMS if moving else most, n_supported), epsilon, rng
    )
    if not moving:
        return _reweigh(sample, word_topic, atoms)
    mean = atoms.weights @ atoms.coordinates
    lanes = Lanes.split(sample, thread_map)
    atoms = Atoms(
        *move_atoms(
            lanes,
            word_topic,
            mean + _STRETCH * (atoms.coordinates - mean),
            atoms.weights,
        )
    )
    if 32 <= len(atoms.weights) <= most // 4:
        atoms = Atoms(*split_atoms(*atoms))
    labels = cluster(*atoms, most, epsilon / 2, rng, 0)
    return Atoms(*cell_means(*atoms, labels))


def _reweigh(sample: Block, word_topic: np.ndarray, atoms: Atoms) -> Atoms:
    """Take a few EM steps on the weights of fixed atoms."""
    table = atom_table(atoms.coordinates, word_topic)
    posterior, _ = atom_posterior(sample.counts, table, atoms.weights)
    factors = np.ones_like(atoms.weights)
    for _ in range(5):
        factors *= (sample.weights / (posterior @ factors)) @ posterior / atoms.weights
        factors /= sample.weights.sum()
    return Atoms(atoms.coordinates, atoms.weights * factors)


def fit_background_weight(prior: Prior, held: Block, n_documents: float) -> float:
    """Choose δ on held-out rows, leaving each side about a document's worth."""
    background, _, by_atoms = prior.explain(held.counts)
    limit = np.log1p(min(n_documents, 1e9))
    candidates = expit(np.linspace(-limit, limit, 41))
    both, _ = blend(by_atoms, background.log_estimate, candidates[:, None])
    return float(candidates[np.argmax(both @ held.weights)])


def follow_batch(
    prior: Prior, sample: Block, share: float
) -> tuple[Atoms, np.ndarray, float]:
    """Take one online EM step on the atoms, the concentration and δ.

    Documents that the background explains better than any atom become atoms.
    """
    weights = sample.weights / sample.weights.sum()
    background, claims, by_atoms = prior.explain(sample.counts)
    _, strays = blend(by_atoms, background.log_estimate, prior.background_weight)
    masses = (1 - share) * prior.weights + share * (weights * (1 - strays)) @ claims
    masses = np.append(masses, share * weights * strays)
    places = np.vstack([prior.atom_topics, onto_simplex(background.counts)])
    alpha = refit_concentration(sample, background, prior.concentration)
    delta = (1 - share) * prior.background_weight + share * weights @ strays
    return (
        Atoms(places[masses > 1e-12], masses[masses > 1e-12]),
        (1 - share) * prior.concentration + share * alpha,
        float(np.clip(delta, 1e-4, 1 - 1e-4)),
    )
