"""Intervals around spikes, which would otherwise have no width and miss the truth."""

import numpy as np

from skmixture._rates.posterior import Posterior
from skmixture._rates.prior import Prior
from skmixture._rates.tallies import (
    RIGHT_ANGLE,
    Tallies,
    likelihood_factors,
    log_probabilities,
    pool,
    relative_likelihood,
)

_MAX_PROFILED_ATOMS = 32


def atom_doubts(tallies: Tallies, prior: Prior) -> np.ndarray:
    """Return how wide, in angle, each atom could be without the coins showing it.

    It is the root of two standard errors of the atom's variance, which is larger
    than the error of its place.
    """
    atoms = prior.take(prior.is_atom)
    if not len(atoms.masses):
        return np.empty(0)
    tallies = pool(tallies)
    likelihood = relative_likelihood(likelihood_factors(tallies), prior.centres)
    density = likelihood @ prior.masses
    shares = likelihood[:, prior.is_atom] * atoms.masses / density[:, None]
    information = (tallies.weights / (2 * tallies.widths**4)) @ shares**2
    doubts = np.minimum((information / 4 + 1e-300) ** -0.25, tallies.widths.max())
    if not 1 < len(doubts) <= _MAX_PROFILED_ATOMS:
        return doubts
    # Where atoms overlap, their neighbours can move to hide a change of width.
    overlaps = 1 - (tallies.weights @ shares**2) / (tallies.weights @ shares + 1e-300)
    width = 0.5 / np.sqrt(np.average(tallies.totals, weights=tallies.weights))
    hidden = _profiled_doubts(tallies, atoms, density)
    return np.maximum(doubts, np.minimum(hidden, width * np.minimum(overlaps, 0.35)))


def _profiled_doubts(tallies: Tallies, atoms: Prior, density: np.ndarray) -> np.ndarray:
    """Return the doubts when all places and weights are free to adjust."""
    heads, tails, offsets = likelihood_factors(tallies).T[:, :, None]
    steps = 0.2 * np.minimum(tallies.widths, 0.5)[:, None]

    def shares_at(angles: np.ndarray) -> np.ndarray:
        reflected = np.abs(RIGHT_ANGLE - np.abs(RIGHT_ANGLE - angles))
        log_p, log_q = log_probabilities(reflected)
        likelihood = np.exp(np.clip(heads * log_p + tails * log_q + offsets, -200, 0))
        return likelihood * atoms.masses / density[:, None]

    below, here, above = (shares_at(atoms.left + k * steps) for k in (-1, 0, 1))
    roots = np.sqrt(tallies.weights)[:, None]
    widening = roots * (above + below - 2 * here) / (2 * steps**2)
    others = np.hstack([roots * here, roots * (above - below) / steps])
    others /= np.abs(others).max(axis=0) + 1e-300
    widening -= others @ np.linalg.lstsq(others, widening, rcond=1e-9)[0]
    return (np.minimum(np.abs(widening), 1e100) ** 2 + 1e-300).sum(axis=0) ** -0.25


def widen_around_atoms(
    posterior: Posterior, atoms: np.ndarray, margins: np.ndarray
) -> np.ndarray:
    """Extend intervals to the `margins` of the outermost atoms that they hold."""
    lower, upper = posterior.lower, posterior.upper
    if len(atoms):
        first = np.searchsorted(atoms, lower, side="left")
        last = np.searchsorted(atoms, upper, side="right") - 1
        below = np.take(atoms - margins, first, mode="clip")
        above = np.take(atoms + margins, last, mode="clip")
        lower = np.where(first <= last, np.clip(below, 0, lower), lower)
        upper = np.where(first <= last, np.clip(above, upper, RIGHT_ANGLE), upper)
    return np.column_stack([lower, upper])
