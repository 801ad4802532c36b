"""The fitted histograms, and the functions that fit them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skmixture._core.persist import Value
from skmixture._histogram.coarsen import coarsen
from skmixture._histogram.lookup import bin_numbers, look_up
from skmixture._histogram.merge import merge_edges
from skmixture._histogram.partition import choose_edges
from skmixture._histogram.rounding import read_ties
from skmixture._histogram.tally import bin_masses, make_tally

_MERGE_PIECES = 10


class Options(NamedTuple):
    """The checked parameters of a fit; an `epsilon` of 0 asks for the best."""

    n_pieces: int | None
    epsilon: float
    solver: str


@dataclass(frozen=True, eq=False)
class Histograms(Value):
    """Independent columns, each with a density that is constant between its edges.

    The edges aim at the least total variation distance from the truth, as in Chan,
    Diakonikolas, Servedio and Sun (2014); the heights are the likeliest for them.

    Attributes
    ----------
    edges, densities : tuple of ndarray
        Each column's rising edges, and the heights between them.
    background_weight : ndarray of shape (n_features,)
        The weight of the Cauchy density that keeps each column's scores finite.
    """

    edges: tuple[np.ndarray, ...]
    densities: tuple[np.ndarray, ...]
    background_weight: np.ndarray

    @cached_property
    def bin_edges(self) -> list[np.ndarray]:
        return list(self.edges)

    @cached_property
    def bin_densities(self) -> list[np.ndarray]:
        return list(self.densities)

    @cached_property
    def n_bins(self) -> np.ndarray:
        return np.array([density.size for density in self.densities])

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bin number."""
        return bin_numbers(values, self.edges)

    def centres(self, codes: np.ndarray) -> np.ndarray:
        """Return the centre of each numbered bin."""
        return look_up(codes, [(edges[:-1] + edges[1:]) / 2 for edges in self.edges])

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Score rows under each column's histogram mixed with a Cauchy density."""
        low, high = np.array([(edges[0], edges[-1]) for edges in self.edges]).T
        scale = (high - low) / 2
        with np.errstate(over="ignore"):  # the cap keeps the score finite
            distance = np.minimum(np.abs(values - (low + scale)) / scale, 1e100)
        cauchy = self.background_weight / np.pi / (1 + distance**2)
        own = look_up(self.transform(values), self.densities)
        own *= ((values >= low) & (values <= high)) * (1 - self.background_weight)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.logaddexp(np.log(own), np.log(cauchy) - np.log(scale))
        return np.nansum(scores, axis=1)

    def cdf(self, values: np.ndarray) -> np.ndarray:
        """Return the mass below each value."""
        result = np.empty(values.shape)
        for j, edges in enumerate(self.edges):
            result[:, j] = np.interp(values[:, j], edges, self._cumulative(j))
        return result

    def sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows, by inverting each column's distribution function."""
        draws = rng.random((n_samples, len(self.edges)))
        for j, edges in enumerate(self.edges):
            draws[:, j] = np.interp(draws[:, j], self._cumulative(j), edges)
        return draws

    def _cumulative(self, feature: int) -> np.ndarray:
        masses = self.densities[feature] * np.diff(self.edges[feature])
        cumulative = np.concatenate(([0.0], masses.cumsum()))
        return cumulative / cumulative[-1]


def fit(values: np.ndarray, weights: np.ndarray | None, options: Options) -> Histograms:
    """Fit a histogram to each column."""
    fits = []
    for number, column in enumerate(values.T):
        try:
            fits.append(fit_column(column, weights, options))
        except ValueError as error:
            raise ValueError(f"Column {number} of X: {error}") from None
    densities, edges, sizes = zip(*fits, strict=True)
    return Histograms(edges, densities, 1 / (1 + np.array(sizes)))


def fit_column(
    column: np.ndarray, weights: np.ndarray | None, options: Options
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a column's densities, edges and effective sample size."""
    n_pieces, epsilon, solver = options
    observed = make_tally(column, weights)
    tally = read_ties(observed)
    if solver == "merge":
        edges = merge_edges(tally, n_pieces or _MERGE_PIECES, epsilon)
    else:
        edges = choose_edges(tally)
        if n_pieces or epsilon:
            masses = bin_masses(tally, edges)
            edges = coarsen(edges, masses, n_pieces or math.inf, epsilon)
    edges[0] = min(edges[0], observed.values[0])
    edges[-1] = max(edges[-1], observed.values[-1])
    density = bin_masses(observed, edges) / (edges[1:] - edges[:-1])
    return density, edges, tally.n_effective
