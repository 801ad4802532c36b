"""The fitted topic model."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import digamma

from skmixture._basis.model import Basis
from skmixture._core.emission import Multinomials
from skmixture._core.online import History
from skmixture._core.persist import Value
from skmixture._core.simd import padded
from skmixture._core.threads import ThreadMap
from skmixture._data.draw import draw_documents
from skmixture._data.rows import keep_columns, needed_words, round_fractions, row_sums
from skmixture._data.runs import map_rows, with_values
from skmixture._mixing.dirichlets import INFERENCE, DirichletMixture
from skmixture._mixing.measure import MixingMeasure
from skmixture._mixing.tables import Evidence, Rows, Words
from skmixture._mixing.weigh import weigh
from skmixture._topics.keywords import Keywords, anchor
from skmixture._topics.sweep import Documents, Sweeps, sweep

_ROUGH = 1.5  # words; rough counts rank the kinds, and a long row takes more sweeps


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
    keywords : Keywords or None
        Of the named topics.
    perplexity : float
        Of the corpus of the last `fit`.
    max_sweeps, tolerance : int and float
        A new row's sweeps end after so many, or once its counts change less on average.
    """

    emission: Multinomials
    prior: DirichletMixture
    mean: np.ndarray
    word_size: float
    epsilon: float
    basis: Basis
    history: History
    atoms: Atoms | None = None
    keywords: Keywords | None = None
    perplexity: float = np.nan
    max_sweeps: int = 100
    tolerance: float = 1e-3

    @property
    def weights(self) -> np.ndarray:
        return self.emission.in_slots(self.mean)

    @property
    def names(self) -> tuple[str, ...]:
        return () if self.keywords is None else self.keywords.names

    @cached_property
    def components(self) -> np.ndarray:
        """The topics, with unused ones set half a percent apart.

        Equal rows give pyLDAvis's map complex coordinates, which it cannot save.
        """
        topics = self.emission.components
        if len(unused := np.setdiff1d(np.arange(len(topics)), self.emission.slots)) < 2:
            return topics
        topics, rng = topics.copy("K"), np.random.default_rng(0)
        for j in unused:
            topics[j] *= rng.uniform(0.995, 1.005, topics.shape[1])
            topics[j] /= topics[j].sum()
        return topics

    @cached_property
    def geometric_topics(self) -> np.ndarray:
        """exp E log of the topics, under their Dirichlet posterior."""
        counts = self.emission.word_counts.astype(float) + self.emission.prior
        return np.exp(digamma(counts) - digamma(counts.sum(axis=1, keepdims=True)))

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
        if self.keywords is not None:
            counts, (places, owners) = (
                emission.counts.copy(),
                self.keywords.locate(emission.vocabulary),
            )
            anchor(counts, places, owners)
            emission = replace(emission, counts=counts)
        parts = {field.name: getattr(self, field.name) for field in fields(TopicModel)}
        return replace(
            TopicModel(**parts),
            emission=emission,
            prior=prior,
            mean=mean,
            history=history,
            atoms=None,
        )

    def by_weight(self) -> Self:
        """Put the topics in use first, the named and then the heaviest."""
        named = np.arange(len(self.mean)) < len(self.names)
        order = np.argsort(np.where(named, -np.inf, -self.mean), kind="stable")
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
        columns, words = self._words_of(counts)

        def infer(rows: sparse.csr_array) -> np.ndarray:
            known = keep_columns(rows, columns)
            lengths = row_sums(known)
            if self.keywords is not None:
                known = keep_columns(self.keywords.emphasise(rows), columns)
            if self.word_size != 1:
                known = with_values(known, round_fractions(known).data / self.word_size)
            documents, found = self._infer(known, words, scored=False)
            means = documents.posterior_means(found, row_sums(known))
            means[lengths == 0] = self.mean
            if not normalize:
                means *= (lengths + self.prior.precisions[0])[:, None]
            return self.emission.in_slots(means)

        return map_rows(infer, counts, thread_map, 4 * len(self.mean))

    def log_probability(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        """Estimate the log-probability of each row's words, in one fixed order."""
        columns, words = self._words_of(counts)

        def score(rows: sparse.csr_array) -> np.ndarray:
            known = keep_columns(rows, columns)
            _, found = self._infer(known, words, scored=True)
            return self.emission.log_unseen(rows, known) + found.log_evidence

        return map_rows(score, counts, thread_map, 4 * len(self.mean))

    def _words_of(self, counts: sparse.csr_array) -> tuple[np.ndarray, Words]:
        """Return the columns of X that inference needs, and their table."""
        emission = self.emission
        words = needed_words(counts, emission.vocabulary)
        table = padded(emission.counts.take(words, axis=0), np.float32)
        return emission.vocabulary[words], Words.of(
            table, emission.norms, emission.prior, 0
        )

    def _infer(
        self, known: sparse.csr_array, words: Words, *, scored: bool
    ) -> tuple[Documents, Evidence]:
        """Sweep rows over the columns of `words`, and weigh the kinds for each."""
        rows, effort = Rows.of(known, None), INFERENCE._replace(scored=scored)
        documents = Documents.blank(known.shape[0], self.prior.alphas[0])
        settled = max(_ROUGH, self.tolerance * len(self.mean))
        sweep(rows, words, documents, Sweeps(int(self.max_sweeps), 0.6, 1.0, settled))
        return documents, weigh(
            rows,
            words,
            self.prior.components,
            documents.latest,
            documents.alphas,
            effort,
        )

    def sample(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        """Draw a document of each length."""
        kinds = rng.choice(len(self.prior.weights), len(lengths), p=self.prior.weights)
        sizes = sparse.coo_array(rng.multinomial(lengths, self.prior.draw(kinds, rng)))
        topics = self.emission.components[self.emission.slots]
        return draw_documents(sizes, topics.__getitem__, self.emission.n_features, rng)
