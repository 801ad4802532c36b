"""The fitted model of rates: an emission, and a mixing prior over biases."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skmixture._core.persist import Value
from skmixture._core.threads import ThreadMap
from skmixture._mixing.measure import MixingMeasure
from skmixture._rates.conditional import ConditionalPrior
from skmixture._rates.discoveries import anchored_tails, surest
from skmixture._rates.emission import Emission, Poisson
from skmixture._rates.prior import background_weight
from skmixture._rates.shared import SharedPrior
from skmixture._rates.table import Table
from skmixture._rates.tallies import to_bias

# The most that a spike at the threshold takes off a tail probability: enough to keep
# its rows from being declared, while the rest still agrees with intervals and draws.
_WITHHELD = 0.1


@dataclass(frozen=True, eq=False)
class Rates(Value):
    """Row i has a bias drawn from `prior`, and counts drawn from it by `emission`.

    The prior maximises the penalised likelihood of all rows, their biases integrated
    out (g-modelling: Efron 2016). Methods take rows as `emission.read` gives them.
    """

    emission: Emission
    prior: SharedPrior | ConditionalPrior
    n_coins: float
    family: str
    optimality_gap: float | None
    n_iter: int
    converged: bool

    @property
    def n_components(self) -> int:
        return len(self.emission.components)

    @property
    def background_weight(self) -> float:
        return background_weight(self.n_coins)

    @property
    def biases(self) -> np.ndarray:
        return self._rates(self.prior.marginal.centres)

    @property
    def bias_ranges(self) -> np.ndarray:
        return self._rates(self.prior.estimate[:2].T)

    @cached_property
    def measure(self) -> MixingMeasure | None:
        if isinstance(self.emission, Poisson):
            return None
        return MixingMeasure(
            self.emission.coordinates(self.biases),
            self.prior.marginal.masses,
            components=self.emission.components,
        )

    def _rates(self, angles: np.ndarray) -> np.ndarray:
        return self.emission.rates(to_bias(angles))

    def log_likelihood(self, rows: Any, thread_map: ThreadMap) -> np.ndarray:
        evidence = self.prior.log_evidence(rows, thread_map)
        return evidence + self.emission.log_coefficients(rows)

    def log_probability_and_length(
        self, rows: Any, thread_map: ThreadMap
    ) -> np.ndarray:
        evidence = self.prior.log_evidence(rows, thread_map)
        return np.column_stack([evidence, self.emission.lengths(rows)])

    def mean(self, rows: Any, thread_map: ThreadMap) -> np.ndarray:
        return self.emission.rates(self.prior.posterior(rows, thread_map).mean)

    def transform(self, rows: Any, thread_map: ThreadMap) -> np.ndarray:
        return self.emission.coordinates(self.mean(rows, thread_map))

    def interval(self, level: float, rows: Any, thread_map: ThreadMap) -> np.ndarray:
        found = self.prior.posterior(rows, thread_map, outside=(1 - level) / 2)
        return self._rates(np.column_stack([found.lower, found.upper]))

    def tail(self, rates: np.ndarray, rows: Any, thread_map: ThreadMap) -> np.ndarray:
        angles = self.emission.angles(rates)
        found = self.prior.posterior(rows, thread_map, thresholds=angles)
        return np.minimum(found.tail, 1 - np.minimum(found.null, _WITHHELD))

    def discoveries(
        self, rates: np.ndarray, fdr: float, rows: Any, thread_map: ThreadMap
    ) -> np.ndarray:
        angles = self.emission.angles(rates)
        found = self.prior.posterior(rows, thread_map, thresholds=angles)
        if isinstance(rows, Table):
            return surest(anchored_tails(rows, angles, found, self.n_coins), fdr)
        return surest(np.minimum(found.tail, 1 - found.null), fdr)

    def draw(
        self, n_draws: int, rng: np.random.Generator, rows: Any, thread_map: ThreadMap
    ) -> np.ndarray:
        return self._rates(self.prior.draw(rows, n_draws, rng, thread_map))

    def band(self, rates: np.ndarray, level: float) -> np.ndarray:
        weights, masses = self.prior.members(self.emission.angles(rates))
        ends = (1 - level) / 2, (1 + level) / 2
        return np.quantile(masses, ends, 0, weights=weights, method="inverted_cdf").T

    def sample(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        prior = self.prior
        if isinstance(prior, ConditionalPrior) and not prior.is_group:
            biases = prior.draw_unseen(self.emission.blank(lengths), rng)  # type: ignore[union-attr]
            rates = self.emission.rates(biases)
        else:
            rates = rng.choice(self.biases, len(lengths), p=prior.marginal.masses)
        return self.emission.sample(rates, lengths, rng)
