"""The fitted topic model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from skmixture._basis.model import Basis
from skmixture._core.emission import KnownRows, Multinomials
from skmixture._core.online import History
from skmixture._core.persist import Value
from skmixture._core.threads import ThreadMap
from skmixture._data.draw import draw_documents
from skmixture._data.passes import map_rows
from skmixture._data.rows import row_sums
from skmixture._mixing.dirichlets import INFERENCE, DirichletMixture, log_evidence
from skmixture._mixing.kernel import Evidence, Rows, Words, weigh
from skmixture._mixing.measure import MixingMeasure
from skmixture._topics.sweep import Documents, Sweeps, sweep

# Rough counts are enough to rank the kinds; a long row takes more sweeps to settle.
_ROUGH = Sweeps(30, 0.6, settled=1.5)


@dataclass(frozen=True, eq=False)
class Atoms(Value):
    """A measure given atom by atom, in place of the quantised prior.

    `coordinates` are in terms of the basis if `in_basis`, and else of the topics;
    `proportions` are the nearest that the topics can mix.
    """

    coordinates: np.ndarray
    in_basis: bool
    proportions: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class TopicModel(Value):
    """θ ~ `prior`, and each word of the document is drawn from Σ_k θ_k `emission`_k.

    The fit maximises the likelihood of each word given all others, by collapsed
    variational Bayes of order zero (CVB0; Asuncion, Welling, Smyth and Teh 2009), in
    turn with online EM on the evidence of the prior, a mixture of Dirichlets.

    Attributes
    ----------
    emission : Multinomials
        The topics, with counts in the units of X.
    prior : DirichletMixture
        Over the topics in use.
    mean : ndarray of shape (n_used,)
        The mean proportions of the training documents.
    word_size : float
        The value of X that counts as one word.
    epsilon : float
        The resolution of `measure`.
    basis : Basis
        From which the fit started.
    history : History
        How it ended.
    atoms : Atoms or None
        The measure, if it is not that of `prior`.
    """

    emission: Multinomials
    prior: DirichletMixture
    mean: np.ndarray
    word_size: float
    epsilon: float
    basis: Basis
    history: History
    atoms: Atoms | None = None

    @property
    def weights(self) -> np.ndarray:
        return self.emission.in_slots(self.mean)

    @property
    def concentration(self) -> np.ndarray:
        return self.emission.in_slots(self.prior.alphas[0])

    @property
    def mean_concentration(self) -> float:
        alpha = self.concentration[self.concentration > 0]
        return float(alpha[0] + (alpha - alpha[0]).mean())  # exact if all are equal

    @property
    def background_weight(self) -> float:
        return float(self.prior.weights[0])

    @cached_property
    def correlation(self) -> np.ndarray:
        """Of the true proportions; a topic that does not vary is unrelated to any."""
        covariance, slots = self.prior.covariance(), self.emission.slots
        spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        correlation = np.zeros((self.emission.n_components,) * 2)
        correlation[np.ix_(slots, slots)] = covariance / np.outer(spreads, spreads)
        np.fill_diagonal(correlation, 1)
        return np.clip((correlation + correlation.T) / 2, -1, 1)

    @cached_property
    def described(self) -> Atoms:
        """The atoms of `measure`."""
        if self.atoms is not None:
            return self.atoms
        places, weights = self.prior.quantise(self.epsilon)
        places = self.emission.in_slots(places)
        return Atoms(places, False, places, weights)

    @cached_property
    def measure(self) -> MixingMeasure:
        atoms, axes = self.described, self.emission.components
        if atoms.in_basis:
            axes = self.basis.components[: self.basis.n_kept]
        return MixingMeasure(atoms.coordinates, atoms.weights, components=axes)

    def updated(
        self,
        emission: Multinomials,
        prior: DirichletMixture,
        mean: np.ndarray,
        history: History,
    ) -> "TopicModel":
        """Return the model after a batch, whose measure is that of its new prior."""
        return TopicModel(
            emission, prior, mean, self.word_size, self.epsilon, self.basis, history
        )

    def by_weight(self) -> Self:
        """Put the topics in use first, the heaviest at the top."""
        order = np.argsort(-self.mean, kind="stable")
        counts = self.emission.counts.take(order, axis=1)
        return replace(
            self,
            emission=replace(self.emission, counts=counts, slots=np.arange(len(order))),
            prior=replace(self.prior, alphas=self.prior.alphas[:, order]),
            mean=self.mean[order],
        )

    def transform(
        self, counts: sparse.csr_array, thread_map: ThreadMap, normalize: bool = True
    ) -> np.ndarray:
        """Return each row's posterior mean proportions, or those times its weight."""
        known = self.emission.tabulate(counts)
        lengths = row_sums(known.counts)
        if self.word_size != 1:
            known = known._replace(counts=known.counts / self.word_size)
        means = self._infer(self._posterior_mean, known, thread_map)
        if not normalize:
            means *= (lengths + self.prior.precisions[0])[:, None]
        return self.emission.in_slots(means)

    def log_probability(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        """Estimate the log-probability of each row's words, in one fixed order."""
        known = self.emission.tabulate(counts)
        method = partial(self._log_evidence, known.word_table)
        return known.log_unseen + self._infer(method, known, thread_map)

    def _infer(
        self, method: Callable[..., np.ndarray], known: KnownRows, thread_map: ThreadMap
    ) -> np.ndarray:
        words, components = Words.fixed(known.word_table), self.prior.components

        def infer(counts: sparse.csr_array) -> np.ndarray:
            rows = Rows.of(counts, None)
            documents = Documents.blank(counts.shape[0], self.prior.alphas[0])
            sweep(rows, words, documents, _ROUGH)
            found = weigh(
                rows, words, components, documents.latest, documents.alphas, INFERENCE
            )
            return method(counts, documents, found)

        return map_rows(infer, known.counts, thread_map, 4 * len(self.mean))

    def _posterior_mean(
        self, counts: sparse.csr_array, documents: Documents, found: Evidence
    ) -> np.ndarray:
        means, lengths = found.means, row_sums(counts)
        if (long := lengths > INFERENCE.max_words).any():
            means[long] = (documents.latest[long] + found.alphas[long])[
                :, : len(self.mean)
            ]
        means[lengths == 0] = self.mean
        means /= (means @ np.ones(len(self.mean)))[:, None]
        return means

    @staticmethod
    def _log_evidence(
        word_table: np.ndarray,
        counts: sparse.csr_array,
        documents: Documents,
        found: Evidence,
    ) -> np.ndarray:
        return log_evidence(
            counts, word_table, documents.latest + documents.alphas, found
        )

    def sample(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        """Draw a document of each length."""
        kinds = rng.choice(len(self.prior.weights), len(lengths), p=self.prior.weights)
        sizes = sparse.coo_array(rng.multinomial(lengths, self.prior.draw(kinds, rng)))
        topics = self.emission.components[self.emission.slots]
        return draw_documents(sizes, topics.__getitem__, self.emission.n_features, rng)
