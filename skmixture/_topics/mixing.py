"""The prior over topic proportions: atoms, and a Dirichlet behind them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from skmixture._data.corpus import Corpus, narrow
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums
from skmixture._mixing.measure import MixingMeasure, onto_simplex
from skmixture._topics.atoms import FEW_TOPICS, Atoms, atom_budget, coarsen
from skmixture._topics.kernel import Tables
from skmixture._topics.posterior import (
    DirichletPosterior,
    atom_posterior,
    atom_table,
    blend,
    dirichlet_posterior,
)
from skmixture._topics.priors import fit_dirichlet

_MAX_SAMPLE = 20_000
_SLACK = 0.5  # about the nats that the bound gives away for each further topic present


@dataclass
class Mixing:
    """(1 - δ) atoms + δ Dirichlet, as `SnapshotMixtureEstimator` stores it."""

    topics: np.ndarray
    n_supported: int
    measure: MixingMeasure
    atom_topics: np.ndarray
    concentration: np.ndarray
    background_weight: float = 0.5

    def mean(self) -> np.ndarray:
        """Return the expected topic proportions."""
        delta, alpha = self.background_weight, self.concentration
        return (
            1 - delta
        ) * self.measure.weights @ self.atom_topics + delta * alpha / alpha.sum()

    def reorder(self, order: np.ndarray) -> "Mixing":
        """Return the same prior, with its topics in another order."""
        topics, measure = self.topics.T.take(order, axis=1).T, self.measure
        if measure.components is self.topics:
            measure = MixingMeasure(
                measure.coordinates[:, order], measure.weights, components=topics
            )
        parts = (self.atom_topics[:, order], self.concentration[order])
        return Mixing(topics, self.n_supported, measure, *parts, self.background_weight)


class Inference:
    """A `Mixing`, tabulated for rows over some of the words."""

    def __init__(self, mixing: Mixing, words: np.ndarray) -> None:
        self.mixing, factor = mixing, mixing.measure.components
        assert factor is not None
        word_topic = mixing.topics.T[words]
        self.tables = Tables.fixed(word_topic, mixing.concentration)
        by_word = word_topic if factor is mixing.topics else factor.T[words]
        self.atom_table = atom_table(mixing.measure.coordinates, by_word)

    def explain(
        self, counts: sparse.csr_array
    ) -> tuple[DirichletPosterior, np.ndarray, np.ndarray]:
        """Return `dirichlet_posterior`, then both results of `atom_posterior`."""
        background = dirichlet_posterior(counts, self.tables, self.mixing.concentration)
        weights = self.mixing.measure.weights
        return background, *atom_posterior(counts, self.atom_table, weights)

    def estimate(self, background: DirichletPosterior) -> np.ndarray:
        """Estimate the Dirichlet's log-probability, for posteriors but not scores.

        Among many topics, the exact likelihood of a crude atom would beat a bound.
        """
        slack = _SLACK * (self.mixing.n_supported > FEW_TOPICS)
        further = np.maximum(background.presence.sum(axis=1) - 1, 0)
        return background.log_probability + slack * further

    def log_probability(self, counts: sparse.csr_array) -> np.ndarray:
        """Bound the log-probability of each row's words from below."""
        background, _, by_atoms = self.explain(counts)
        return blend(
            by_atoms, background.log_probability, self.mixing.background_weight
        )[0]

    def posterior_mean(self, counts: sparse.csr_array) -> np.ndarray:
        """Return each row's expected topic proportions."""
        background, claims, by_atoms = self.explain(counts)
        _, share = blend(
            by_atoms, self.estimate(background), self.mixing.background_weight
        )
        means = (
            onto_simplex(background.counts + self.mixing.concentration) * share[:, None]
        )
        return means + (claims @ self.mixing.atom_topics) * (1 - share)[:, None]


def draw_sample(
    corpus: Corpus, n_topics: int, word_size: float, rng: np.random.Generator
) -> Block:
    """Draw the rows from which to learn the prior, with counts in whole words."""
    if n_topics <= FEW_TOPICS:
        size, nonzeros = _MAX_SAMPLE, 400_000
    else:
        size = min(max(2000, 10 * n_topics, corpus.n_rows // 50), _MAX_SAMPLE)
        nonzeros = max(60_000, 600 * n_topics)
    sample = corpus.sample(size, nonzeros, rng)
    return Block(sample.counts / word_size, sample.weights)


def clipped_measure(
    atoms: Atoms, components: np.ndarray, seen: np.ndarray, seen_mass: float
) -> MixingMeasure:
    """Scale the coordinates so that clipping alone gives `seen` words their mass.

    Then an atom's chance of a word can be had without a sum over the vocabulary.
    """
    table, coordinates = components.T[seen], atoms.coordinates.copy()
    step = 2**22 // len(table) + 1
    for start in range(0, len(coordinates), step):
        part = coordinates[start : start + step]
        masses = np.maximum(table @ part.T, 0).sum(axis=0)
        part *= (seen_mass / np.where(masses > 0, masses, seen_mass))[:, None]
    return MixingMeasure(coordinates, atoms.weights, components=components)


def _refit(
    sample: Block, posterior: DirichletPosterior, alpha: np.ndarray
) -> np.ndarray:
    lengths = row_sums(sample.counts)
    return fit_dirichlet(
        posterior.counts, posterior.presence, lengths, sample.weights, alpha
    )


def fit_concentration(
    sample: Block, word_topic: np.ndarray, start: float
) -> np.ndarray:
    """Alternately infer the topics of some rows and fit their Dirichlet."""
    stride = 1 + max(sample.counts.nnz // 25_000, len(sample.weights) // 2000)
    sample, word_topic = narrow(
        Block(sample.counts[::stride], sample.weights[::stride]), word_topic
    )
    alpha = np.full(word_topic.shape[1], start)
    for _ in range(2):
        tables = Tables.fixed(word_topic, alpha)
        alpha = _refit(sample, dirichlet_posterior(sample.counts, tables, alpha), alpha)
    return alpha


def fit_background_weight(mixing: Mixing, held: Block, corpus: Corpus) -> Mixing:
    """Choose δ on held-out rows, leaving each side about a document's worth."""
    held, words = narrow(held, corpus.vocabulary)
    inference = Inference(mixing, words)
    background, _, by_atoms = inference.explain(held.counts)
    limit = np.log1p(min(corpus.n_documents, 1e9))
    candidates = expit(np.linspace(-limit, limit, 41))
    both, _ = blend(by_atoms, inference.estimate(background), candidates[:, None])
    return replace(
        mixing, background_weight=float(candidates[np.argmax(both @ held.weights)])
    )


def follow_batch(
    mixing: Mixing,
    batch: Corpus,
    word_size: float,
    share: float,
    epsilon: float,
    rng: np.random.Generator,
) -> Mixing:
    """Take one online EM step on the atoms, the concentration and δ.

    Documents that the background explains better than any atom become atoms.
    """
    topics, k = mixing.topics, len(mixing.topics)
    sample, words = narrow(batch.sample(128, 4000, rng), batch.vocabulary)
    sample = Block(sample.counts / word_size, sample.weights / sample.weights.sum())
    old = MixingMeasure(mixing.atom_topics, mixing.measure.weights, components=topics)
    inference = Inference(replace(mixing, measure=old), words)
    background, claims, by_atoms = inference.explain(sample.counts)
    _, strays = blend(
        by_atoms, inference.estimate(background), mixing.background_weight
    )

    masses = (1 - share) * old.weights + share * (
        sample.weights * (1 - strays)
    ) @ claims
    masses = np.append(masses, share * sample.weights * strays)
    places = np.vstack([mixing.atom_topics, onto_simplex(background.counts)])
    pooled = Atoms(places[masses > 1e-12], masses[masses > 1e-12])
    atoms = coarsen(pooled, atom_budget(topics.shape[1], k), epsilon, rng, n_iter=0)
    alpha = _refit(sample, background, mixing.concentration)
    delta = (1 - share) * mixing.background_weight + share * sample.weights @ strays
    return Mixing(
        topics,
        k,
        MixingMeasure(*atoms, components=topics),
        atoms.coordinates,
        (1 - share) * mixing.concentration + share * alpha,
        float(np.clip(delta, 1e-4, 1 - 1e-4)),
    )
