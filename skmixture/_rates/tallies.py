"""Heads and tails of many coins, their likelihood, and ways to make them few.

Biases are handled as angles, arcsin(sqrt(bias)): the likelihood of n flips has the
same width, 1 / (2 sqrt(n)), at every angle.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

RIGHT_ANGLE = np.pi / 2
_FEW_ROWS = 1500
_N_BINS = 240


class Tallies(NamedTuple):
    """Coins with at least some flips, and how many coins each row stands for."""

    heads: np.ndarray
    tails: np.ndarray
    weights: np.ndarray

    @property
    def totals(self) -> np.ndarray:
        return self.heads + self.tails

    @property
    def angles(self) -> np.ndarray:
        """Each coin's likeliest angle."""
        return np.arctan2(np.sqrt(self.heads), np.sqrt(self.tails))

    @property
    def widths(self) -> np.ndarray:
        """The standard error of each coin's angle."""
        return 0.5 / np.sqrt(self.totals)

    def take(self, rows: np.ndarray | slice) -> "Tallies":
        return Tallies(self.heads[rows], self.tails[rows], self.weights[rows])

    def capped(self, most_flips: np.ndarray | float) -> "Tallies":
        """Scale down the coins with more flips than that, keeping their rates."""
        scale = np.minimum(1.0, most_flips / self.totals)
        return Tallies(self.heads * scale, self.tails * scale, self.weights)


def log_totals(heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return log trials, less the rounding error that would betray the heads."""
    return np.log(np.maximum(heads + tails, 1e-300)).round(6)


def to_bias(angles: np.ndarray) -> np.ndarray:
    return np.sin(angles) ** 2


def to_angle(biases: np.ndarray) -> np.ndarray:
    return np.arctan2(np.sqrt(biases), np.sqrt(1 - biases))


def log_probabilities(angles: np.ndarray) -> np.ndarray:
    """Return log(bias) and log(1 - bias) as two rows.

    A huge finite number stands for log(0), so that no heads times it is 0.
    """
    sides = np.sin([angles, RIGHT_ANGLE - angles]) ** 2
    with np.errstate(divide="ignore"):
        logs = np.where(sides < 0.5, np.log(sides), np.log1p(-sides[::-1]))
    return np.maximum(logs, -1e100)


def best_log_likelihood(heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return each coin's log-likelihood at its own rate, without the coefficient."""
    totals = np.maximum(heads + tails, 1e-300)
    rarer, other = np.minimum(heads, tails), np.maximum(heads, tails)
    return xlogy(rarer, rarer / totals) + other * np.log1p(-rarer / totals)


def likelihood_factors(tallies: Tallies) -> np.ndarray:
    """Return the rows that `relative_likelihood` multiplies."""
    best = best_log_likelihood(tallies.heads, tallies.tails)
    return np.column_stack([tallies.heads, tallies.tails, -best])


def relative_likelihood(factors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the coins x angles likelihoods, each over the coin's best possible.

    All log-likelihoods of coins are on that scale, where nothing that
    matters underflows. The floor keeps ratios and their squares finite.
    """
    logs = factors @ np.vstack([log_probabilities(angles), np.ones(len(angles))])
    return np.exp(np.maximum(logs, -200.0, out=logs), out=logs)


def distinct_pairs(heads: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the distinct (heads, tails), sorted, and each row's place among them."""
    radix = tails.max() + 1
    keys = heads * radix + tails
    if keys.max() < 2**53 and all((x == np.floor(x)).all() for x in (heads, tails)):
        keys, places = np.unique(keys, return_inverse=True)  # real keys sort faster
        return *np.divmod(keys, radix), places
    keys, places = np.unique(heads + 1j * tails, return_inverse=True)
    return keys.real.copy(), keys.imag.copy(), places


def tally(heads: np.ndarray, tails: np.ndarray, weights: np.ndarray) -> Tallies:
    """Merge equal coins and drop empty ones, whatever order they come in."""
    if np.any(weights != np.floor(weights)):  # such sums depend on their order
        order = np.argsort(weights)
        heads, tails, weights = heads[order], tails[order], weights[order]
    heads, tails, places = distinct_pairs(heads, tails)
    merged = Tallies(heads, tails, np.bincount(places, weights))
    return merged.take((merged.weights > 0) & (merged.totals > 0))


def pool(tallies: Tallies) -> Tallies:
    """Replace coins that say nearly the same thing by their average.

    Coins are pooled if their totals are within half an octave and their angles
    within a quarter of a standard error. If that leaves many thousands, sharp coins
    are pooled by bins instead, which are narrowest where coins are dense.
    """
    if len(tallies.weights) <= _FEW_ROWS:
        return tallies
    angles = tallies.angles
    levels = _half_octaves(tallies.totals)
    cell_widths = np.exp2(-levels / 4) / 8
    cells = np.floor(angles / cell_widths)
    _, _, groups = distinct_pairs(levels, cells)
    if groups.max() >= 2 * _FEW_ROWS:
        # Coins that showed one side only are all in one place, and need no bins.
        inner = tallies.heads * tallies.tails > 0
        edges = _bin_edges(angles[inner], tallies.weights[inner])
        bins = np.searchsorted(edges[1:-1], angles, side="right")
        widths = np.diff(edges)
        is_sharp = inner & (cell_widths < widths[bins])
        # Beyond the flips that resolve its bin, a coin's total no longer matters.
        resolving = _half_octaves(0.25 / widths**2)[bins]
        levels = np.where(is_sharp, np.minimum(levels, resolving), levels)
        _, _, groups = distinct_pairs(
            2 * levels + is_sharp, np.where(is_sharp, bins, cells)
        )

    weights = np.bincount(groups, tallies.weights)

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, tallies.weights * values) / weights

    totals = average(tallies.totals)
    heads = totals * average(tallies.heads / tallies.totals)
    tails = totals * average(tallies.tails / tallies.totals)
    # An average of scattered coins must not pass for a sharp spike: leave it a
    # standard error of at least three times their scatter.
    scatter = average((angles - average(angles)[groups]) ** 2)
    return Tallies(heads, tails, weights).capped(1 / (36 * scatter + 1e-200))


def pool_by_totals(tallies: Tallies) -> Tallies:
    """Pool coins for a regression on their totals.

    All coins within a quarter of an octave get one total. If each pool kept its own
    mean total, that would follow its rate far more closely than any coin's does.
    """
    if len(tallies.weights) <= _FEW_ROWS:
        return tallies
    _, levels = np.unique(
        np.floor(log_totals(*tallies[:2]) * 4 / np.log(2)), return_inverse=True
    )
    flips = np.bincount(levels, tallies.weights * tallies.totals)
    totals = flips / np.bincount(levels, tallies.weights)
    cells = np.floor(8 * np.sqrt(totals)[levels] * tallies.angles)
    levels, _, groups = distinct_pairs(levels.astype(float), cells)
    weights, scale = np.bincount(groups, tallies.weights), totals[levels.astype(int)]
    heads, tails = (
        np.bincount(groups, tallies.weights * side / tallies.totals) * scale / weights
        for side in tallies[:2]
    )
    return Tallies(heads, tails, weights)


def spread_rows(weights: np.ndarray, size: int, keys: np.ndarray) -> np.ndarray:
    """Return rows at even steps of weight, through the order of `keys`."""
    order = np.argsort(keys, kind="stable")
    below = np.cumsum(weights[order])
    return order[np.searchsorted(below, (np.arange(size) + 0.5) * below[-1] / size)]


def spread_sample(tallies: Tallies, size: int) -> Tallies:
    """Take coins at even steps of weight, through the order that `tally` gave."""
    rows = spread_rows(tallies.weights, size, tallies.heads)
    weights = np.full(size, min(1.0, tallies.weights.sum() / size))
    return tallies.take(rows)._replace(weights=weights)


def _half_octaves(totals: np.ndarray) -> np.ndarray:
    return np.floor(2 * np.log2(np.maximum(totals, 1.0)))


def _bin_edges(angles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return bins of bounded width and mass, with less mass in the tails.

    Widths change gradually: a sliver among wide bins would pass for a spike.
    """
    order = np.argsort(angles)
    angles, below = angles[order], np.cumsum(weights[order])
    ranks = to_angle(below / below[-1]) / RIGHT_ANGLE
    scales = angles, np.log(np.tan(angles))
    places = 4 * ranks + sum((x - x[0]) / (np.ptp(x) + 1e-12) for x in scales)
    edges = np.interp(np.linspace(places[0], places[-1], _N_BINS + 1), places, angles)
    return np.unique(np.round(np.r_[edges[:-1], edges[-1] + 1e-12], 13))
