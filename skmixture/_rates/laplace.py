"""Uncertainty about the prior: Laplace's approximation in each plausible family.

Families are weighed by their penalised likelihoods, and their parameters are drawn from
a normal distribution around the posterior mode. The hyperprior is flat in a component's
variance, so that the mode of its logarithm is never at zero width (adjustment for
density maximisation: Morris and Tang 2011). A spike is thus most often drawn as a Beta
too narrow for the coins to tell from it.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import expit, ndtri, softmax

from skmixture._rates.betas import Betas, Derivatives, climb, log_likelihood, log_pq
from skmixture._rates.ensemble import Ensemble
from skmixture._rates.prior import Prior, cell_edges, cell_masses, spikes_of
from skmixture._rates.spline import SplineFit
from skmixture._rates.tallies import (
    Tallies,
    best_log_likelihood,
    likelihood_factors,
    pool,
    relative_likelihood,
)

N_DRAWS = 32
# The probability that what looks like a spike has no width at all.
EXACT = 0.2


def draw_ensemble(
    tallies: Tallies,
    fits: Sequence[tuple[float, Betas | SplineFit, bool]],
    n_cells: int,
    max_iter: int,
) -> Ensemble:
    """Draw priors around fits, each given as (score, shape, are its widths tied)."""
    members: list[tuple[float, Betas | Prior]] = []
    errors = [np.empty(0)]
    weights = softmax([score for score, _, _ in fits])
    for weight, (_, shape, tied) in zip(weights, fits, strict=True):
        n_pairs = int(np.ceil(weight * N_DRAWS / 2))
        draws: Sequence[Betas | Prior]
        if isinstance(shape, SplineFit):
            draws = _draw_splines(shape, n_pairs)
        else:
            mode, root = _posterior_mode(tallies, shape, tied, max_iter)
            draws = [Betas(*x) for x in draw_normal(np.array(mode), root, n_pairs)]
            if shape.is_spike.any():
                members.append((EXACT * weight, shape))
                weight *= 1 - EXACT
                of_log_odds = np.linalg.norm(np.split(root, 3)[1], axis=1)
                of_angles = of_log_odds * np.exp(log_pq(mode.log_odds) / 2) / 2
                # A spike that could be anywhere is no evidence for one at a threshold.
                known = np.sqrt(shape.weights * (tallies.weights @ tallies.totals))
                errors.append(np.minimum(of_angles, 2 / (known + 1e-9))[shape.is_spike])
        members += [(weight / len(draws), draw) for draw in draws]

    shapes = [shape for _, shape in members]
    edges, spikes = cell_edges(members, n_cells), list(map(spikes_of, shapes))
    atoms, masses = np.hstack(spikes)
    owners = np.repeat(np.arange(len(shapes)), [each.shape[1] for each in spikes])
    return Ensemble(
        np.array([weight for weight, _ in members]),
        edges,
        cell_masses(shapes, edges),
        atoms,
        masses * (owners == np.arange(len(shapes))[:, None]),
        np.concatenate(errors),
    )


def covariance_root(hessian: np.ndarray) -> np.ndarray:
    """Return R with R R' the inverse curvature, which is taken as at least 1/4.

    Parameters are logarithms, so no quadratic model holds any further out.
    """
    curvatures, axes = np.linalg.eigh(-hessian)
    return axes / np.sqrt(np.maximum(np.abs(curvatures), 0.25))


@cache
def _normal_points(n_dimensions: int, n_pairs: int) -> np.ndarray:
    """Return a fixed Latin hypercube of opposite pairs, with unit variances."""
    steps = ndtri(0.5 + (np.arange(n_pairs) + 0.5) / (2 * n_pairs))
    rng = np.random.default_rng(0)
    points = rng.permuted(np.tile(steps, (n_dimensions, 1)), axis=1)
    points *= rng.choice([-1, 1], points.shape) / np.sqrt(np.mean(steps**2))
    return np.hstack([points, -points])


def draw_normal(mode: np.ndarray, root: np.ndarray, n_pairs: int) -> np.ndarray:
    """Draw arrays like `mode`, given a root of the covariance of its entries."""
    return mode + (root @ _normal_points(root.shape[1], n_pairs)).T.reshape(
        -1, *mode.shape
    )


def _draw_splines(fit: SplineFit, n_pairs: int) -> list[Prior]:
    root = fit.features @ covariance_root(fit.hessian)
    changes = draw_normal(np.zeros(len(root)), root, n_pairs)
    changes -= changes @ fit.prior.masses[:, None]
    # Like exp near 0, but bounded: the data do forbid mass where there is none.
    masses = fit.prior.masses * expit(2 * changes) + 1e-300
    return [fit.prior._replace(masses=each / each.sum()) for each in masses]


def _posterior_mode(
    tallies: Tallies, fit: Betas, tied: bool, max_iter: int
) -> tuple[Betas, np.ndarray]:
    """Give every component a width, and return the mode and a covariance root."""
    best = best_log_likelihood(tallies.heads, tallies.tails)
    n_coins, n_flips = tallies.weights.sum(), tallies.weights @ tallies.totals
    reach = np.log(2 * n_flips + 1)
    unresolved = np.log(n_flips / np.sqrt(2 * n_coins) + 1)
    start = Betas(
        np.log(fit.weights + 1 / n_coins),
        np.clip(fit.log_odds, -reach, reach),
        np.where(fit.is_spike, unresolved, fit.log_sizes),
    )

    def objective(betas: Betas) -> Derivatives:
        data, prior = log_likelihood(tallies, best, betas), log_hyperprior(betas, tied)
        return data[0] + prior[0], data[1] + prior[1], data[2] + prior[2]

    mode, top, free = climb(objective, start, 0.02, max_iter, tied)
    return mode, free.T @ covariance_root(top.hessian)


def log_hyperprior(betas: Betas, tied: bool) -> Derivatives:
    """Return the log-density of the 3k fields, and its derivatives.

    Weights are uniform, means follow Jeffreys' prior, and c / (1 + c) is uniform for
    the variance c of a component's log-odds.
    """
    weights, k = betas.weights, len(betas.weights)
    p, logs = expit(betas.log_odds), log_pq(betas.log_odds)
    slope, bend = 1 - 2 * p, -2 * np.exp(logs)
    value, first, second = log_variance_prior(-betas.log_sizes - logs) / (k**tied)
    gradient = np.concatenate([1 - k * weights, (0.5 - first) * slope, -first])
    hessian = np.zeros((3, k, 3, k))
    hessian[0, :, 0] = k * (weights[:, None] * weights - np.diag(weights))
    each = np.arange(k)
    hessian[1, each, 1, each] = (0.5 - first) * bend + second * slope**2
    hessian[1, each, 2, each] = hessian[2, each, 1, each] = second * slope
    hessian[2, each, 2, each] = second
    total = np.sum(np.log(weights + 1e-300) + logs / 2 + value)
    return total, gradient, hessian.reshape(3 * k, 3 * k)


def log_variance_prior(log_variances: np.ndarray) -> np.ndarray:
    """Return the log-density of log c if c / (1 + c) is uniform; two derivatives."""
    logs = log_pq(log_variances)
    return np.array([logs, -np.tanh(log_variances / 2), -2 * np.exp(logs)])


def atom_errors(tallies: Tallies, prior: Prior) -> np.ndarray:
    """Return standard errors, in angle, for the atoms of a solver with no family.

    Each is the root of two standard errors of the atom's variance. Atoms that share
    their coins can trade width with each other, up to a third of a coin's own error.
    """
    tallies = pool(tallies)
    joint = relative_likelihood(likelihood_factors(tallies), prior.left) * prior.masses
    responsibilities = joint / joint.sum(axis=1, keepdims=True)
    squares = responsibilities**2
    information = (tallies.weights / (8 * tallies.widths**4)) @ squares
    alone = np.minimum((information + 1e-300) ** -0.25, tallies.widths.max())
    own = (tallies.weights @ squares) / (tallies.weights @ responsibilities + 1e-300)
    width = 0.5 / np.sqrt(np.average(tallies.totals, weights=tallies.weights))
    return np.maximum(alone, width * np.minimum(1 - own, 1 / 3))
