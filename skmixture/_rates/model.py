"""The fitted model of rates: an emission, and a mixing prior over biases."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from skmixture._core.persist import Value
from skmixture._core.threads import ThreadMap
from skmixture._data.draw import draw_documents, draw_from_atoms
from skmixture._data.passes import map_rows
from skmixture._mixing.measure import MixingMeasure
from skmixture._rates import segment
from skmixture._rates.doubts import widen_around_atoms
from skmixture._rates.posterior import (
    Posterior,
    Query,
    coin_posterior,
    piecewise_posterior,
)
from skmixture._rates.prior import Prior, with_background
from skmixture._rates.tallies import to_bias


@dataclass(frozen=True, eq=False)
class Flips(Value):
    """A row of bias b draws its words from b * ends[0] + (1 - b) * ends[1]."""

    ends: np.ndarray


@dataclass(frozen=True, eq=False)
class BiasPrior(Value):
    """The pieces of a `Prior`, its atoms' standard errors, and the background."""

    pieces: np.ndarray
    standard_errors: np.ndarray
    background_weight: float

    @cached_property
    def learned(self) -> Prior:
        return Prior(*self.pieces)

    @cached_property
    def whole(self) -> Prior:
        return with_background(self.learned, self.background_weight)


@dataclass(frozen=True, eq=False)
class Rates(Value):
    """Row i has a bias drawn from `prior`, and counts drawn by `emission`."""

    emission: Flips
    prior: BiasPrior
    family: str
    optimality_gap: float | None
    n_iter: int
    converged: bool

    n_components = 2

    @property
    def biases(self) -> np.ndarray:
        return to_bias(self.prior.learned.centres)

    @property
    def bias_ranges(self) -> np.ndarray:
        return to_bias(self.prior.pieces[:2].T)

    @cached_property
    def measure(self) -> MixingMeasure:
        atoms = np.column_stack([self.biases, 1 - self.biases])
        weights = self.prior.learned.masses
        return MixingMeasure(atoms, weights, components=self.emission.ends)

    def posterior(
        self, query: Query, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> Posterior:
        prior = self.prior.whole

        def on_segment(rows: sparse.csr_array) -> np.ndarray:
            places = to_bias(prior.centres)
            logs = segment.log_likelihood_along(rows, self.emission.ends, places)
            return piecewise_posterior(logs, prior, query)

        if counts.shape[1] > 2:
            fields = map_rows(on_segment, counts, thread_map, len(prior.masses))
        else:
            heads, tails = counts.toarray().T
            fields = coin_posterior(heads, tails, prior, query, thread_map)
        return Posterior(*fields.T)

    def log_probability(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        return self.posterior(Query(), counts, thread_map).log_evidence

    def mean(self, counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
        return self.posterior(Query(), counts, thread_map).mean

    def transform(self, counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
        biases = self.mean(counts, thread_map)
        return np.column_stack([biases, 1 - biases])

    def interval(
        self, level: float, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        query, prior = Query(outside=(1 - level) / 2), self.prior.whole
        margins = -ndtri(query.outside) * self.prior.standard_errors
        posterior = self.posterior(query, counts, thread_map)
        atoms = prior.left[prior.is_atom]
        return to_bias(widen_around_atoms(posterior, atoms, margins))

    def tail(
        self, angle: float, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        return self.posterior(Query(threshold=angle), counts, thread_map).tail

    def sample(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        sizes, sources = draw_from_atoms(self.measure, lengths, rng)
        return draw_documents(sizes, sources, self.emission.ends.shape[1], rng)
