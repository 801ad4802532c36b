"""A distribution of biases: atoms, plus a density held as a fine histogram."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, zeta

from skmixture._rates.betas import MAX_LOG_ODDS, Betas
from skmixture._rates.tallies import RIGHT_ANGLE, log_probabilities, to_bias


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


Parts = Sequence[tuple[float, Betas | Prior]]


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


def blend(parts: Parts, n_cells: int) -> Prior:
    """Average weighted fits into one prior, with about `n_cells` cells of density."""
    angles, weights = np.hstack([spikes_of(part) * [[1], [w]] for w, part in parts])
    if weights.sum() > 1 - 1e-12:
        return atomic_prior(angles, weights)
    edges = cell_edges(parts, n_cells)
    below = np.zeros(len(edges))
    for weight, part in parts:
        if isinstance(part, Prior):
            below += weight * part.density_cdf(edges)
        else:
            shapes = part.shapes[:, ~part.is_spike, None]
            cdfs = betainc(*shapes, to_bias(edges))
            below += weight * part.weights[~part.is_spike] @ cdfs
    return _assemble(angles, weights, edges, np.diff(np.maximum.accumulate(below)))


def spikes_of(part: Betas | Prior) -> np.ndarray:
    """Return the angles and the weights of a shape's atoms, as two rows."""
    if isinstance(part, Prior):
        return np.array([part.left, part.masses])[:, part.is_atom]
    at_end = np.abs(part.log_odds) >= MAX_LOG_ODDS
    angles = np.where(at_end, RIGHT_ANGLE * (part.log_odds > 0), part.angles)
    return np.array([angles, part.weights])[:, part.is_spike]


def cell_masses(parts: Sequence[Betas | Prior], edges: np.ndarray) -> np.ndarray:
    """Return each shape's mass in each cell, atoms left out.

    A Beta's log-density over the log-odds is taken as straight within a cell, which is
    far quicker than its distribution function, and nearly as good on `cell_edges`.
    """
    masses = np.zeros((len(parts), len(edges) - 1))
    fields = [np.empty((5, 0))]
    for i, part in enumerate(parts):
        if isinstance(part, Prior):
            masses[i] = np.maximum(np.diff(part.density_cdf(edges)), 0)
        else:
            fields.append(np.array([*part, part.weights, np.full(len(part[0]), i)]))
    table = np.hstack(fields)
    *betas, weights, owners = table[:, np.isfinite(table[2])]
    a, b = shapes = Betas(*betas).shapes
    logs = log_probabilities(np.clip(edges, 1e-12, RIGHT_ANGLE - 1e-12))
    heights = shapes.T @ logs
    heights = np.maximum(heights - heights.max(axis=1, keepdims=True), -300)
    rises = np.diff(heights) + 1e-300
    cells = np.exp(heights[:, :-1]) * (np.expm1(rises) / rises)  # sooner than exprel
    cells *= np.diff(logs[0] - logs[1])
    cells[:, 0] += np.exp(heights[:, 0]) / a
    cells[:, -1] += np.exp(heights[:, -1]) / b
    owned = owners == np.arange(len(parts))[:, None]
    return masses + (owned * weights / cells.sum(axis=1)) @ cells


def cell_edges(parts: Parts, n_cells: int) -> np.ndarray:
    """Spend half the cells on resolving angles, and half on resolving log-odds.

    Cells in proportion to a root of the density lose the least for their number.
    """
    weights, shapes = zip(*parts, strict=True)
    probes = [np.linspace(0, RIGHT_ANGLE, 65)]
    probes += [part.right for part in shapes if isinstance(part, Prior)]
    betas = [s.shapes[:, ~s.is_spike] for s in shapes if isinstance(s, Betas)]
    a, b = np.hstack([np.empty((2, 0)), *betas])
    # Many components share the probes, each taking other steps from its centre.
    steps = np.sinh(np.linspace(-3, 3, max(len(a), min(61 * len(a), 400)) | 1))
    each = np.arange(len(steps) * bool(len(a))) % max(len(a), 1)
    spreads = np.sqrt(zeta(2, a) + zeta(2, b))
    log_odds = np.log(a / b)[each] + spreads[each] * steps[: len(each)]
    log_odds = np.r_[np.linspace(-33, 33, 67), log_odds[np.abs(log_odds) <= 33]]
    fine = np.unique(np.concatenate([*probes, np.arctan(np.exp(log_odds / 2))]))
    masses = weights @ cell_masses(shapes, fine)

    log_odds = np.log(np.tan(np.clip(fine, 1e-8, RIGHT_ANGLE - 1e-8)))
    needs = [np.cbrt(masses * np.diff(x) ** 2) + 1e-100 for x in (fine, log_odds)]
    spent = np.r_[0, np.cumsum(sum(need / need.sum() for need in needs))]
    inner = np.interp(np.linspace(1e-3, 2 - 1e-3, n_cells - 1), spent, fine)
    # The last cell may reach to rates a million times the others: leave it no mass.
    above = np.cumsum(masses[::-1])
    outer = fine[::-1][np.searchsorted(above, above[-1] * np.logspace(-18, -6, 5))]
    return np.unique(np.r_[0, inner, outer, RIGHT_ANGLE])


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
