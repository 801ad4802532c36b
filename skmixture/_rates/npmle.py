"""The nonparametric maximum-likelihood mixing measure, by constrained Newton steps.

The log-likelihood is concave in the measure, and its slope towards an atom at angle
t is D(t) - 1, where D(t) is the mean over coins of likelihood(t) / density. So
log(max D) bounds what is left to gain, and the peaks of D are the atoms to add.
"""

from typing import NamedTuple

import numpy as np

from skmixture._mixing.weights import mixture_weights
from skmixture._rates.tallies import (
    RIGHT_ANGLE,
    Tallies,
    likelihood_factors,
    pool,
    relative_likelihood,
)

# The largest coins x candidates matrix that is kept in memory.
_MAX_ENTRIES = 20_000_000


class Npmle(NamedTuple):
    """Atoms (as rising angles) and weights, with the evidence that they are best."""

    angles: np.ndarray
    weights: np.ndarray
    gap: float
    n_iter: int
    converged: bool


def fit_npmle(
    tallies: Tallies, max_candidates: int, tol: float, max_iter: int
) -> Npmle:
    """Maximise the likelihood on pooled coins, then finish on the coins themselves.

    The gap is always that of `tallies`. It stays above `tol` if they have more
    detail than `max_candidates` can resolve, or are too many to finish on.
    """
    pooled = pool(tallies)
    candidates, most_flips = candidate_angles(pooled, max_candidates)
    is_resolved = tallies.totals.max() <= most_flips
    if pooled is tallies and is_resolved:
        return maximise_likelihood(tallies, candidates, tol, max_iter)
    fit = maximise_likelihood(
        pooled.capped(most_flips), candidates, max(tol, 1e-4), max_iter
    )
    candidates, most_flips = candidate_angles(tallies, max_candidates)
    if len(tallies.weights) * len(candidates) <= _MAX_ENTRIES:
        fit = maximise_likelihood(
            tallies.capped(most_flips), candidates, tol, max_iter, start=fit
        )
        if tallies.totals.max() <= most_flips:
            return fit
    return fit._replace(gap=_gap_in_blocks(tallies, fit, candidates))


def candidate_angles(tallies: Tallies, limit: int) -> tuple[np.ndarray, float]:
    """Cover each coin's likelihood with angles at most half its width apart.

    Returns about `limit` angles at most, and the most flips that they resolve.
    """
    levels = np.maximum(np.ceil(np.log2(2 * RIGHT_ANGLE / tallies.widths)), 6)
    fractions = tallies.angles / RIGHT_ANGLE
    covered = np.linspace(0, 1, 65)
    for level in range(7, int(levels.max()) + 1):
        centres = np.unique(np.rint(fractions[levels >= level] * 2.0**level))
        near = (centres[:, None] + np.arange(-4, 5)) / 2.0**level
        finer = np.union1d(covered, np.clip(near, 0, 1))
        if len(finer) > limit:
            return covered * RIGHT_ANGLE, (2.0 ** (level - 1) / (2 * np.pi)) ** 2
        covered = finer
    return covered * RIGHT_ANGLE, np.inf


def maximise_likelihood(
    tallies: Tallies,
    candidates: np.ndarray,
    tol: float,
    max_iter: int,
    start: Npmle | None = None,
) -> Npmle:
    """Add the peaks of D, reweight and drop zeros, until the gap is within `tol`."""
    factors = likelihood_factors(tallies)
    share = tallies.weights / tallies.weights.sum()
    on_candidates = relative_likelihood(factors, candidates)
    if start is None:
        angles, weights, n_iter = *_cover(tallies.angles, share, candidates), 0
    else:
        angles, weights, n_iter = start.angles, start.weights, start.n_iter
    likelihood = relative_likelihood(factors, angles)
    if (far := likelihood @ weights < 1e-12 * share).any():
        extra, mass = _cover(tallies.angles[far], share[far], candidates)
        angles, weights = _in_order(np.r_[angles, extra], np.r_[weights, mass])
        likelihood = relative_likelihood(factors, angles)

    while True:
        density = likelihood @ weights
        pull = share / density
        slopes = pull @ on_candidates
        peaks = _peaks(candidates, slopes, angles, pull @ likelihood)
        on_peaks = relative_likelihood(factors, peaks)
        gap = float(np.log(max(1.0, slopes.max(), (pull @ on_peaks).max())))
        if gap <= tol or n_iter >= max_iter:
            return Npmle(angles, weights, gap, n_iter, gap <= tol)
        n_iter += 1
        likelihood = np.hstack([likelihood, on_peaks])
        weights = np.r_[weights, np.zeros(len(peaks))]
        weights = mixture_weights(likelihood, share, weights, 0.0, max_iter=1).weights
        angles, weights = _in_order(np.r_[angles, peaks], weights)
        likelihood = relative_likelihood(factors, angles)


def _cover(
    angles: np.ndarray, share: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each coin's weight to a nearby inner candidate, using one in four."""
    spaced = candidates[2:-1:4]
    nearest = np.searchsorted((spaced[1:] + spaced[:-1]) / 2, angles)
    mass = np.bincount(nearest, share, len(spaced))
    return spaced[mass > 0], mass[mass > 0]


def _in_order(angles: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort atoms, join equal ones, drop empty ones and normalise."""
    angles, places = np.unique(angles, return_inverse=True)
    weights = np.bincount(places, weights)
    return angles[weights > 0], weights[weights > 0] / weights.sum()


def _peaks(
    candidates: np.ndarray, slopes: np.ndarray, atoms: np.ndarray, at_atoms: np.ndarray
) -> np.ndarray:
    """Locate the peaks of D, each by a parabola through its three nearest values."""
    x, first = np.unique(np.r_[candidates, atoms], return_index=True)
    y = np.log(np.r_[slopes, at_atoms][first])
    # D is even about both ends.
    x, y = np.r_[-x[1], x, np.pi - x[-2]], np.r_[y[1], y, y[-2]]
    rise = np.diff(y) / np.diff(x)
    top = np.flatnonzero((rise[:-1] > 0) & (rise[1:] <= 0))
    top = top[y[top + 1] >= min(-0.1, y[top + 1].max(initial=-np.inf))]
    left, right = (x[top] + x[top + 1]) / 2, (x[top + 1] + x[top + 2]) / 2
    peaks = left + (right - left) * rise[top] / (rise[top] - rise[top + 1])
    at_end = (top == 0) | (top == len(x) - 3)
    return np.r_[np.where(at_end, x[top + 1], peaks), x[1 + y[1:-1].argmax()]]


def _gap_in_blocks(tallies: Tallies, fit: Npmle, candidates: np.ndarray) -> float:
    """Compute the gap a few similar coins at a time, over the angles near them."""
    levels = np.floor(np.log2(tallies.totals) / 2)
    tallies = tallies.take(np.argsort(2 * levels + tallies.angles))
    slopes = np.zeros(len(candidates))
    for first in range(0, len(levels), 1024):
        block = tallies.take(slice(first, first + 1024))
        factors, reach = likelihood_factors(block), 30 * block.widths
        ends = (block.angles - reach).min(), (block.angles + reach).max()
        near = slice(*np.searchsorted(candidates, ends))
        atoms = slice(*np.searchsorted(fit.angles, ends))
        density = relative_likelihood(factors, fit.angles[atoms]) @ fit.weights[atoms]
        pull = block.weights / (density + 1e-100)
        slopes[near] += pull @ relative_likelihood(factors, candidates[near])
    return float(np.log(max(1.0, slopes.max() / tallies.weights.sum())))
