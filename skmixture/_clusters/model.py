"""The fitted mixture of spikes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from skmixture._basis.model import Basis
from skmixture._clusters.counts import Spikes
from skmixture._core.emission import Multinomials
from skmixture._core.online import History
from skmixture._core.persist import Value
from skmixture._core.threads import ThreadMap
from skmixture._data.draw import draw_documents
from skmixture._data.passes import map_rows
from skmixture._mixing.measure import MixingMeasure
from skmixture._topics.kernel import Tables
from skmixture._topics.posterior import blend, dirichlet_posterior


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
class Clusters(Value):
    """A finite mixture in which a document draws all its words from one spike.

    p(x) = Σⱼ wⱼ p(x | spike j), fitted by EM (Nigam et al. 2000) with each document
    left out of the counts that judge it. The counts of `emission` are in units of
    `word_size`, and its slots rise.
    """

    emission: Multinomials
    mixing: Categorical
    basis: Basis
    history: History
    word_size: float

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
        return self.emission.slots[self._map_odds(np.argmax, counts, thread_map)]

    def transform(self, counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
        """Return each component's responsibility for each row."""
        return self.emission.in_slots(self._map_odds(softmax, counts, thread_map))

    def _map_odds(
        self,
        function: Callable[..., np.ndarray],
        counts: sparse.csr_array,
        thread_map: ThreadMap,
    ) -> np.ndarray:
        """Apply a function along each row's log-odds of the spikes in use."""
        counts, table, _ = self.emission.tabulate(counts)
        np.log(table, out=table)
        table /= self.word_size
        offsets = np.log(self.mixing.weights)
        return map_rows(
            lambda rows: function(rows @ table + offsets, 1),
            counts,
            thread_map,
            len(offsets),
        )

    def log_probability(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        """Return the log-probability of each row's words in one fixed order."""
        counts, word_table, log_unseen = self.emission.tabulate(counts)
        weights, table = self.mixing.weights, np.log(word_table)
        background = Tables.fixed(word_table, weights)

        def score(rows: sparse.csr_array) -> np.ndarray:
            spiked = logsumexp(rows @ table + np.log(weights), axis=1)
            mixed = dirichlet_posterior(rows, background, weights).log_probability
            return blend(spiked, mixed, self.background_weight)[0]

        return log_unseen + map_rows(score, counts, thread_map, len(weights))

    def sample(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        """Draw a document of each length."""
        emission, weights = self.emission, self.mixing.weights
        labels = rng.choice(len(weights), len(lengths), p=weights)
        places = (np.arange(len(lengths)), labels)
        table = emission.probabilities()

        def distribution(spike: int) -> np.ndarray:
            wide = np.full(emission.n_features, emission.unseen_probability)
            wide[emission.vocabulary] = table[:, spike]
            return wide

        sizes = sparse.coo_array((lengths, places), (len(lengths), len(weights)))
        return draw_documents(sizes, distribution, emission.n_features, rng)


def as_parts(
    spikes: Spikes, vocabulary: np.ndarray, prior: float, like: Multinomials
) -> tuple[Multinomials, Categorical]:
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
