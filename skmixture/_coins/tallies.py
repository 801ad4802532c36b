"""Heads and tails of many coins, their likelihood, and ways to make them few.

Biases are handled as angles, arcsin(sqrt(bias)): the likelihood of n flips has the
same width, 1 / (2 sqrt(n)), at every angle.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

RIGHT_ANGLE = np.pi / 2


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


def to_bias(angles: np.ndarray) -> np.ndarray:
    return np.sin(angles) ** 2


def to_angle(biases: np.ndarray) -> np.ndarray:
    return np.arctan2(np.sqrt(biases), np.sqrt(1 - biases))


def log_chances(angles: np.ndarray) -> np.ndarray:
    """Return log(bias) and log(1 - bias) as two rows.

    A huge finite number stands for log(0), so that no heads times it is 0.
    """
    sides = np.sin([angles, RIGHT_ANGLE - angles])
    return 2 * np.log(sides, out=np.full(sides.shape, -1e100), where=sides > 0)


def best_log_likelihood(heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return each coin's log-likelihood at its own rate, without the coefficient."""
    totals = np.maximum(heads + tails, 1e-300)
    return xlogy(heads, heads / totals) + xlogy(tails, tails / totals)


def likelihood_factors(tallies: Tallies) -> np.ndarray:
    """Return the rows that `relative_likelihood` multiplies."""
    best = best_log_likelihood(tallies.heads, tallies.tails)
    return np.column_stack([tallies.heads, tallies.tails, -best])


def relative_likelihood(factors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the coins x angles likelihoods, each over the coin's best possible.

    All log-likelihoods in this package are on that scale, where nothing that
    matters underflows. The floor keeps ratios and their squares finite.
    """
    logs = factors @ np.vstack([log_chances(angles), np.ones(len(angles))])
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


def pool(tallies: Tallies, max_rows: int) -> Tallies:
    """Replace coins that say nearly the same thing by their average.

    Coins are pooled if their totals are within half an octave and their angles
    within a quarter of a standard error. If that leaves more than about `max_rows`,
    neighbours are pooled further, least where coins are dense.
    """
    if len(tallies.weights) <= max_rows // 2:
        return tallies
    angles = tallies.angles
    levels = np.floor(2 * np.log2(np.maximum(tallies.totals, 1.0)))
    cells = np.floor(angles * 8 * np.exp2(levels / 4))
    _, _, groups = distinct_pairs(levels, cells)
    if groups.max() >= max_rows:
        groups = _coarser_groups(groups, levels, angles, tallies.weights, max_rows)

    weights = np.bincount(groups, tallies.weights)

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, tallies.weights * values) / weights

    pooled = Tallies(average(tallies.heads), average(tallies.tails), weights)
    # An average of scattered coins must not pass for a sharp spike: leave it a
    # standard error of at least twice their scatter.
    scatter = average((angles - average(angles)[groups]) ** 2)
    return pooled.capped(1 / (16 * scatter + 1e-300))


def _coarser_groups(
    groups: np.ndarray,
    levels: np.ndarray,
    angles: np.ndarray,
    weights: np.ndarray,
    max_rows: int,
) -> np.ndarray:
    """Join neighbouring groups of one level, into bins of bounded mass and width."""
    mass = np.bincount(groups, weights)
    centres = np.bincount(groups, weights * angles) / mass
    group_levels = np.empty(len(mass))
    group_levels[groups] = levels
    starts = np.flatnonzero(np.diff(group_levels, prepend=-1))
    n_bins = max(max_rows // (2 * len(starts)), 8)
    is_first = np.ones(len(mass), dtype=bool)
    for start, stop in zip(starts, [*starts[1:], len(mass)], strict=True):
        if stop - start <= 2 * n_bins:
            continue
        share = mass[start:stop] / mass[start:stop].sum()
        # The arcsine makes bins lighter in the tails, where they would be wide.
        ranks = np.arcsin(np.clip(2 * np.cumsum(share) - share - 1, -1, 1)) / np.pi
        places = centres[start:stop] / np.ptp(centres[start:stop])
        moved = np.diff(np.floor(n_bins * np.array([1.5 * ranks, 0.5 * places])))
        is_first[start + 1 : stop] = moved.any(axis=0)
    return (np.cumsum(is_first) - 1)[groups]
