"""A distribution of biases: atoms, plus a density held as a fine histogram."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, expit, zeta

from skmixture._rates.betas import MAX_LOG_ODDS, Betas
from skmixture._rates.tallies import RIGHT_ANGLE, to_bias


class Prior(NamedTuple):
    """Disjoint pieces of [0, pi / 2] in rising order, each uniform in angle.

    A piece with equal ends is an atom.
    """

    left: np.ndarray
    right: np.ndarray
    masses: np.ndarray

    @property
    def centres(self) -> np.ndarray:
        return (self.left + self.right) / 2

    @property
    def is_atom(self) -> np.ndarray:
        return self.left == self.right

    def take(self, pieces: np.ndarray) -> "Prior":
        return Prior(self.left[pieces], self.right[pieces], self.masses[pieces])

    def density_cdf(self, angles: np.ndarray) -> np.ndarray:
        """Return the mass below each angle, atoms left out."""
        cells = self.take(~self.is_atom)
        if not len(cells.masses):
            return np.zeros(len(angles))
        after = np.cumsum(cells.masses)
        ends = np.column_stack([cells.left, cells.right]).ravel()
        levels = np.column_stack([after - cells.masses, after]).ravel()
        return np.interp(angles, ends, levels)


def atomic_prior(angles: np.ndarray, weights: np.ndarray) -> Prior:
    return _assemble(angles, weights, np.zeros(1), np.zeros(1))


def moved(prior: Prior, move: Callable[[np.ndarray], np.ndarray]) -> Prior:
    """Apply a rising map to the angles. Cells that it flattens become atoms."""
    prior = Prior(move(prior.left), move(prior.right), prior.masses)
    atoms, cells = prior.take(prior.is_atom), prior.take(~prior.is_atom)
    edges = np.unique(np.r_[0, cells.left, cells.right, RIGHT_ANGLE])
    return _assemble(atoms.left, atoms.masses, edges, np.diff(cells.density_cdf(edges)))


def background_weight(n_coins: float) -> float:
    """Return the probability allowed for a new coin to be unlike all `n_coins` seen.

    It costs every ordinary coin about its own size in nats, and an outlier only its
    logarithm, so it is kept well below 1 / n_coins once there are a few coins.
    """
    return float(0.02 / (n_coins + 1) + (1 / (n_coins + 1)) ** 3)


def with_background(prior: Prior, background_weight: float) -> Prior:
    """Mix in Beta(1/2, 1/2), which is uniform in angle. The result has no gaps."""
    edges = np.unique(np.r_[prior.left, prior.right, np.linspace(0, RIGHT_ANGLE, 65)])
    kept = 1 - background_weight
    masses = kept * np.maximum(np.diff(prior.density_cdf(edges)), 0)
    masses += background_weight * np.diff(edges) / RIGHT_ANGLE
    atoms = prior.take(prior.is_atom)
    return _assemble(atoms.left, kept * atoms.masses, edges, masses)


def blend(parts: Sequence[tuple[float, Betas | Prior]], n_cells: int) -> Prior:
    """Average weighted fits into one prior, with about `n_cells` cells of density."""
    angles, weights = [np.empty(0)], [np.empty(0)]
    betas: list[tuple[float, float, float]] = []
    histograms = []
    for share, part in parts:
        if isinstance(part, Prior):
            histograms.append((share, part))
            continue
        log_odds = part.log_odds[part.is_spike]
        at_end = np.abs(log_odds) >= MAX_LOG_ODDS
        ends = RIGHT_ANGLE * (log_odds > 0)
        angles.append(np.where(at_end, ends, part.angles[part.is_spike]))
        weights.append(share * part.weights[part.is_spike])
        sizes = np.exp(part.log_sizes[~part.is_spike])
        log_odds = part.log_odds[~part.is_spike]
        a, b = sizes * expit(log_odds), sizes * expit(-log_odds)
        betas += zip(share * part.weights[~part.is_spike], a, b, strict=True)
    if not betas and not histograms:
        return atomic_prior(np.concatenate(angles), np.concatenate(weights))

    def cdf(at: np.ndarray) -> np.ndarray:
        terms = [share * betainc(a, b, to_bias(at)) for share, a, b in betas]
        terms += [share * part.density_cdf(at) for share, part in histograms]
        return np.maximum.accumulate(np.sum(terms, axis=0))

    steps = np.sinh(np.linspace(-3, 3, 61))
    log_odds = np.concatenate(
        [np.linspace(-33, 33, 67)]
        + [
            np.log(a / b) + np.sqrt(zeta(2, a) + zeta(2, b)) * steps
            for _, a, b in betas
        ]
    )
    probes = [np.arctan(np.exp(log_odds[np.abs(log_odds) <= 33] / 2))]
    probes += [np.linspace(0, RIGHT_ANGLE, 65), *(part.right for _, part in histograms)]
    fine = np.unique(np.concatenate(probes))
    edges = _cell_edges(fine, np.diff(cdf(fine)), n_cells)
    return _assemble(
        np.concatenate(angles), np.concatenate(weights), edges, np.diff(cdf(edges))
    )


def _cell_edges(fine: np.ndarray, masses: np.ndarray, n_cells: int) -> np.ndarray:
    """Spend half the cells on resolving angles, and half on resolving log-odds.

    Cells in proportion to a root of the density lose the least for their number.
    """
    log_odds = np.log(np.tan(np.clip(fine, 1e-8, RIGHT_ANGLE - 1e-8)))
    needs = [np.cbrt(masses * np.diff(x) ** 2) for x in (fine, log_odds)]
    spent = np.r_[0, np.cumsum(sum(need / need.sum() for need in needs))]
    inner = np.interp(np.linspace(1e-3, 2 - 1e-3, n_cells - 1), spent, fine)
    return np.unique(np.r_[0, inner, RIGHT_ANGLE])


def _assemble(
    angles: np.ndarray, weights: np.ndarray, edges: np.ndarray, masses: np.ndarray
) -> Prior:
    """Interleave atoms with a histogram, splitting each cell that holds an atom."""
    angles, places = np.unique(angles, return_inverse=True)
    cuts = np.union1d(edges, angles) if len(edges) > 1 else edges
    cell = np.searchsorted(edges, cuts[:-1], side="right") - 1
    masses = masses[cell] * np.diff(cuts) / np.diff(edges)[cell]
    masses = np.r_[np.bincount(places, weights), masses]
    left, right = np.r_[angles, cuts[:-1]], np.r_[angles, cuts[1:]]
    order = np.lexsort((right, left))
    return Prior(left, right, masses / masses.sum()).take(order[masses[order] > 0])
