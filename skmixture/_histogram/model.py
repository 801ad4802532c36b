"""The fitted histograms, and the functions that fit them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skmixture._core.persist import Value
from skmixture._histogram.band import band_width, keep_in_band
from skmixture._histogram.coarsen import coarsen
from skmixture._histogram.dispersion import dispersion
from skmixture._histogram.lookup import bin_numbers, look_up
from skmixture._histogram.merge import merge_edges
from skmixture._histogram.partition import choose_edges
from skmixture._histogram.quantiles import quantile_cuts
from skmixture._histogram.rounding import read_rounding
from skmixture._histogram.tally import Tally, bin_masses, make_tally

_MERGE_PIECES = 10
# A column whose range is a smaller share of its size has few floats between its values.
_CROWDED = 1e-6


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
    code_edges : tuple of ndarray
        The edges of the intervals that `transform` numbers.
    background_weight : ndarray of shape (n_features,)
        The weight of the Cauchy density that keeps each column's scores finite.
    """

    edges: tuple[np.ndarray, ...]
    densities: tuple[np.ndarray, ...]
    code_edges: tuple[np.ndarray, ...]
    background_weight: np.ndarray

    @cached_property
    def edge_list(self) -> list[np.ndarray]:
        return list(self.edges)

    @cached_property
    def density_list(self) -> list[np.ndarray]:
        return list(self.densities)

    @cached_property
    def n_bins(self) -> np.ndarray:
        return np.array([density.size for density in self.densities])

    @cached_property
    def code_edge_list(self) -> list[np.ndarray]:
        return list(self.code_edges)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return each value's code."""
        return bin_numbers(values, self.code_edges)

    def centres(self, codes: np.ndarray) -> np.ndarray:
        """Return the centre of each code's interval."""
        centres = []
        for edges in self.code_edges:
            middles = (edges[:-1] + edges[1:]) / 2  # may round up to the next interval
            centres.append(np.where(middles < edges[1:], middles, edges[:-1]))
        return look_up(codes, centres)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Score rows under each column's histogram mixed with a Cauchy density."""
        low, high = np.array([(edges[0], edges[-1]) for edges in self.edges]).T
        scale = (high - low) / 2
        with np.errstate(over="ignore"):  # the cap keeps the score finite
            distance = np.minimum(np.abs(values - (low + scale)) / scale, 1e100)
        cauchy = self.background_weight / np.pi / (1 + distance**2)
        own = look_up(bin_numbers(values, self.edges), self.densities)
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


def fit(
    values: np.ndarray, weights: np.ndarray | None, options: Options, strategy: str
) -> Histograms:
    """Fit a histogram to each column, and choose its codes."""
    fits = []
    for number, column in enumerate(values.T):
        try:
            tally = make_tally(column, weights)
        except ValueError as error:
            raise ValueError(f"Column {number} of X: {error}") from None
        density, edges, size = fit_column(tally, options)
        code_edges = edges
        if strategy == "quantile":
            cuts = quantile_cuts(tally, size, options.n_pieces)
            code_edges = np.concatenate((edges[:1], cuts, edges[-1:]))
        fits.append((edges, density, code_edges, 1 / (1 + size)))
    all_edges, densities, all_code_edges, background = zip(*fits, strict=True)
    return Histograms(all_edges, densities, all_code_edges, np.array(background))


def fit_column(tally: Tally, options: Options) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a column's densities, edges and effective sample size."""
    low, high = tally.values[0], tally.values[-1]
    if 0 < high - low < _CROWDED * abs(low):
        offsets, size = _fit_edges(
            tally._replace(values=tally.values - low), options, low
        )
        edges = offsets + low
        # Rounded up, an edge keeps the same values on each side.
        edges = np.unique(
            np.where(edges - low < offsets, np.nextafter(edges, np.inf), edges)
        )
    else:
        edges, size = _fit_edges(tally, options, 0.0)
    return bin_masses(tally, edges) / (edges[1:] - edges[:-1]), edges, size


def _fit_edges(
    observed: Tally, options: Options, origin: float
) -> tuple[np.ndarray, float]:
    """Let a solver propose edges from the discounted ties, then hold it to the data."""
    n_pieces, epsilon, solver = options
    rounded = read_rounding(observed)
    copies = dispersion(rounded)
    tally = rounded._replace(unit=rounded.unit * copies)
    tolerance = band_width(rounded.n_effective, copies)
    if solver == "merge":
        edges = merge_edges(tally, n_pieces or _MERGE_PIECES, epsilon)
        tolerance += 5 * epsilon  # Theorem 4 allows 2·opt + 3ε, with opt up to ε
    else:
        edges = choose_edges(tally)
    edges = _fit_ends(edges, observed.values, origin)
    edges = keep_in_band(rounded, edges, tolerance)
    if solver == "auto" and (n_pieces or epsilon):
        edges = coarsen(edges, bin_masses(tally, edges), n_pieces or math.inf, epsilon)
    return edges.copy(), tally.n_effective  # not a view of a kernel's buffer


def _fit_ends(edges: np.ndarray, values: np.ndarray, origin: float) -> np.ndarray:
    """Cover all values, but stop at zero, a natural bound of so many quantities.

    Only zeros themselves reach across it, by half the least gap.
    """
    low, high = values[0], values[-1]
    edges[0], edges[-1] = min(edges[0], low), max(edges[-1], high)
    if origin or not (edges[0] < 0 <= low or high <= 0 < edges[-1]):
        return edges
    reach = 0.0 if low and high else np.diff(values).min(initial=np.inf) / 2
    floor, ceiling = -reach if low >= 0 else -np.inf, reach if high <= 0 else np.inf
    return np.unique(edges.clip(floor, ceiling)) + 0.0  # and no negative zero
