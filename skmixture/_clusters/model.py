"""The fitted mixture of spikes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from skmixture._basis.model import Basis
from skmixture._clusters.counts import Spikes
from skmixture._clusters.emission import (
    DirichletMultinomials,
    add_bursts,
    draw_bursts,
    fit_dispersion,
)
from skmixture._core.online import History
from skmixture._core.persist import Value
from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import Corpus
from skmixture._data.draw import draw_documents
from skmixture._data.passes import Block
from skmixture._data.products import word_table
from skmixture._data.rows import keep_columns, narrow_rows, needed_words
from skmixture._data.runs import map_rows, with_values
from skmixture._mixing.dirichlets import DirichletMixture
from skmixture._mixing.measure import MixingMeasure


@dataclass(frozen=True, eq=False)
class Categorical(Value):
    """A document takes one spike, with probability in proportion to `sizes`.

    `sizes` counts the documents of each spike in use.
    """

    sizes: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.sizes / self.sizes.sum()

    @property
    def background_weight(self) -> float:
        """The probability of a document that mixes spikes: the rule of succession."""
        return 1 / (float(self.sizes.sum()) + 2)


@dataclass(frozen=True, eq=False)
class WordWeights(Value):
    """The rising `columns` of X that count for less than a word in responsibilities."""

    columns: np.ndarray
    weights: np.ndarray

    def of(self, columns: np.ndarray) -> np.ndarray:
        """Look up the weight of each of some columns."""
        if not len(self.columns):
            return np.ones(len(columns))
        places = np.searchsorted(self.columns, columns) % len(self.columns)
        return np.where(self.columns[places] == columns, self.weights[places], 1.0)


@dataclass(frozen=True, eq=False)
class Clusters(Value):
    """A finite mixture in which a document draws all its words from one spike.

    p(x) = Σⱼ wⱼ p(x | spike j), fitted by EM (Nigam et al. 2000) with each document
    left out of the counts that judge it. The counts of `emission` are in units of
    `word_size`, and its slots rise. The words of a footer are in `phrases`.
    """

    emission: DirichletMultinomials
    mixing: Categorical
    basis: Basis
    history: History
    word_size: float
    phrases: WordWeights

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of every component, in use or not."""
        return self.emission.in_slots(self.mixing.weights)

    @property
    def background_weight(self) -> float:
        return self.mixing.background_weight

    @cached_property
    def measure(self) -> MixingMeasure:
        corners = np.eye(len(self.weights))  # so that the measure shares `components`
        return MixingMeasure(corners, self.weights, components=self.emission.components)

    def spikes(self) -> Spikes:
        """Copy the counts for the kernel, over the words of `emission.vocabulary`."""
        spikes = Spikes.from_table(self.emission.counts, self.mixing.sizes.copy())
        return spikes._replace(slots=self.emission.slots)

    def with_spikes(self, spikes: Spikes, vocabulary: np.ndarray, prior: float) -> Self:
        """Put in other counts, whose rows are the given columns of X."""
        emission, mixing = as_parts(spikes, vocabulary, prior, self.emission)
        return replace(self, emission=emission, mixing=mixing)

    def predict(self, counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
        """Return each row's likeliest component."""
        slots = self.emission.slots
        return self._map_odds(lambda odds: slots[odds.argmax(1)], counts, thread_map)

    def transform(self, counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
        """Return each component's responsibility for each row."""

        def normalise(odds: np.ndarray) -> np.ndarray:
            odds -= odds.max(axis=1, keepdims=True)
            odds /= np.einsum("ij->i", np.exp(odds, out=odds))[:, None]
            return self.emission.in_slots(odds)

        return self._map_odds(normalise, counts, thread_map)

    def _map_odds(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        counts: sparse.csr_array,
        thread_map: ThreadMap,
    ) -> np.ndarray:
        """Apply a function to rows' log-odds of the spikes in use."""
        emission, phrases = self.emission, self.phrases
        columns, table, logs = self._tabulate(counts, thread_map)
        if len(phrases.columns):
            # Without the words that the weights take away, the rest are likelier.
            words = np.searchsorted(emission.vocabulary, phrases.columns)
            logs -= np.log1p((phrases.weights - 1) @ emission.probabilities(words))
        weights = phrases.of(columns) / self.word_size
        plain = (weights == 1).all()

        def apply(rows: sparse.csr_array) -> np.ndarray:
            rows = keep_columns(rows, columns)
            if not plain:
                rows = with_values(rows, rows.data * weights.take(rows.indices))
            return function(self._log_joint(rows, table, logs))

        return map_rows(apply, counts, thread_map, emission.n_components)

    def _tabulate(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the columns of X that are needed, their probabilities and the logs."""
        emission, n_spikes = self.emission, len(self.emission.slots)
        words = needed_words(counts, emission.vocabulary)
        table = word_table(emission.probabilities, words, n_spikes, thread_map)
        logs = word_table(np.log, table, n_spikes, thread_map)
        return emission.vocabulary[words], table, logs

    def _log_joint(
        self, rows: sparse.csr_array, table: np.ndarray, logs: np.ndarray
    ) -> np.ndarray:
        """Score rows with each spike, up to the emission's `log_normalisers`."""
        joint = rows @ logs
        joint += np.log(self.mixing.weights)
        if self.emission.dispersion:
            add_bursts(rows, table, self.emission.dispersion, joint)
        return joint

    def log_probability(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        """Return the log-probability of each row's words in one fixed order."""
        emission, weights = self.emission, self.mixing.weights
        columns, table, logs = self._tabulate(counts, thread_map)
        background, rare = DirichletMixture.single(weights), self.background_weight

        def score(rows: sparse.csr_array) -> np.ndarray:
            known = keep_columns(rows, columns)
            spiked = logsumexp(self._log_joint(known, table, logs), axis=1)
            if emission.dispersion:
                spiked += emission.log_normalisers(rows)
            mixed = background.log_probability(known, table)
            either = np.logaddexp(spiked + np.log1p(-rare), mixed + np.log(rare))
            return emission.log_unseen(rows, known) + either

        return map_rows(score, counts, thread_map, len(weights))

    def with_dispersion(self, rows: Block, corpus: Corpus) -> Self:
        """Fit the emission's dispersion to some rows of a corpus."""
        emission, counts = self.emission, rows.counts / corpus.word_size
        if counts.data.max() <= 1:
            return self
        known, words = narrow_rows(
            counts, np.searchsorted(corpus.vocabulary, emission.vocabulary)
        )
        table = emission.probabilities(words)
        labels = self._log_joint(known, table, np.log(table)).argmax(axis=1)
        own = table[known.indices, np.repeat(labels, np.diff(known.indptr))]
        dispersion = fit_dispersion(Block(known, rows.weights), own)
        return replace(self, emission=replace(emission, dispersion=dispersion))

    def sample(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        """Draw a document of each length."""
        emission, weights = self.emission, self.mixing.weights
        labels = rng.choice(len(weights), len(lengths), p=weights)
        table = emission.probabilities()

        def distribution(spike: int) -> np.ndarray:
            wide = np.full(emission.n_features, emission.unseen_probability)
            wide[emission.vocabulary] = table[:, spike]
            return wide

        def draw(labels: np.ndarray, lengths: np.ndarray) -> sparse.csr_matrix:
            places = (np.arange(len(lengths)), labels)
            sizes = sparse.coo_array((lengths, places), (len(lengths), len(weights)))
            return draw_documents(sizes, distribution, emission.n_features, rng)

        if not emission.dispersion:
            return draw(labels, lengths)
        owners, sizes = draw_bursts(lengths, emission.dispersion, rng)
        places = (owners, np.arange(len(owners)))
        runs = sparse.csr_matrix((sizes, places), (len(lengths), len(owners)))
        return (runs @ draw(labels[owners], np.ones_like(sizes))).sorted_indices()


def as_parts(
    spikes: Spikes, vocabulary: np.ndarray, prior: float, like: DirichletMultinomials
) -> tuple[DirichletMultinomials, Categorical]:
    """Freeze the spikes that have documents, in an emission otherwise `like` one."""
    used = np.argsort(spikes.slots)
    used = used[spikes.sizes[used] > 0]
    emission = replace(
        like,
        counts=spikes.words.take(used, axis=1),
        prior=prior,
        vocabulary=vocabulary,
        slots=spikes.slots[used],
    )
    return emission.compacted(), Categorical(spikes.sizes[used])
