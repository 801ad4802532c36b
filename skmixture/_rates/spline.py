"""A Beta density times the exponential of a penalised spline.

The penalty's strength maximises Laplace's approximation of the evidence. A strong
one leaves the Beta alone, so the spline bends only where the data ask for it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import betainc, betaln, expit

from skmixture._rates.betas import Betas
from skmixture._rates.newton import maximise
from skmixture._rates.prior import Prior
from skmixture._rates.tallies import (
    RIGHT_ANGLE,
    Tallies,
    best_log_likelihood,
    likelihood_factors,
    log_probabilities,
    relative_likelihood,
    to_bias,
)

_N_CELLS = 192
_N_SPLINES = 28
# Prior standard deviations of the spline's second differences.
_ROUGHNESSES = 0.02 * 2.0 ** np.arange(10)
_ROUGHNESS_PENALTY = 0.4


class SplineFit(NamedTuple):
    """A fitted density, and its log-likelihood less the penalty of its bends.

    The logs of its masses are `features` times coefficients, in which the log
    posterior has this `hessian`.
    """

    prior: Prior
    log_evidence: float
    n_iter: int
    converged: bool
    features: np.ndarray
    hessian: np.ndarray


def fit_spline(
    tallies: Tallies, beta: Betas, beta_log_likelihood: float, tol: float, max_iter: int
) -> SplineFit:
    """Bend `beta`, the likeliest single Beta, to the data."""
    shape = beta.shapes[:, 0]
    edges = _cell_edges(tallies, shape)
    centres = (edges[1:] + edges[:-1]) / 2
    likelihood = _cell_likelihood(tallies, edges)

    logs = log_probabilities(centres)
    base = (shape - 0.5) @ logs + np.log(np.diff(edges))
    # Cap the fall of the Beta's tails, or the spline could never raise them.
    base = np.maximum(base, base.max() - 30)
    trend = np.linalg.qr((logs - logs.mean(axis=1, keepdims=True)).T)[0]
    features = np.hstack([trend * np.sqrt(_N_CELLS), _spline_features()])

    def objective(
        point: np.ndarray, precision: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = log_likelihood(
            likelihood, tallies.weights, features, base + features @ point
        )
        pull = precision * point
        return value - pull @ point / 2, gradient - pull, hessian - np.diag(precision)

    point, best, n_iter = np.zeros(features.shape[1]), None, 0
    at_beta = objective(point, point)[0]
    for doublings, roughness in enumerate(_ROUGHNESSES):
        precision = np.r_[1e-6, 1e-6, np.full(len(point) - 2, roughness**-2)]
        penalised = partial(objective, precision=precision)
        # Far from the Beta, as when the truth is spikes, small gains decide nothing.
        gained = 0.0 if best is None else best[1].value - at_beta
        top = maximise(penalised, point, max(tol, 1e-5 * gained), max_iter)
        point, n_iter = top.point, n_iter + top.n_iter
        # The trend's two parameters are left for the caller to penalise, as a Beta's.
        curvature = -top.hessian
        volume = _log_det(curvature) - _log_det(curvature[:2, :2])
        evidence = top.value - max(0, volume - np.log(precision[2:]).sum()) / 2
        # Without a prior on roughness, the roughest splines pass for spikes cheaply.
        evidence -= _ROUGHNESS_PENALTY * doublings
        if best is None or evidence > best[0]:
            best = evidence, top
        if evidence < best[0] - 2 or n_iter > max_iter:
            break
    assert best is not None
    masses = _softmax(base + features @ best[1].point)
    # Whatever the cells add to the Beta's exact likelihood is quadrature error.
    evidence = best[0] - max(0.0, at_beta - beta_log_likelihood)
    prior, top = Prior(edges[:-1], edges[1:], masses), best[1]
    return SplineFit(prior, evidence, n_iter, top.converged, features, top.hessian)


def log_likelihood(
    likelihood: np.ndarray, weights: np.ndarray, features: np.ndarray, logs: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log-likelihood of masses softmax(logs), and two derivatives.

    The derivatives are in the coefficients of `features` in `logs`.
    """
    masses = _softmax(logs)
    centred = features - masses @ features
    density = likelihood @ masses
    surplus = masses * ((weights / density) @ likelihood - weights.sum())
    scores = likelihood @ (masses[:, None] * centred)
    scores *= (np.sqrt(weights) / density)[:, None]
    hessian = (centred.T * surplus) @ centred - scores.T @ scores
    return weights @ np.log(density), surplus @ centred, hessian


def _softmax(logs: np.ndarray) -> np.ndarray:
    masses = np.exp(np.maximum(logs - logs.max(), -100))
    return masses / masses.sum()


def _log_det(matrix: np.ndarray) -> float:
    return np.linalg.slogdet(matrix)[1]


def _spline_features() -> np.ndarray:
    """Return cubic splines over the cells, for coefficients of independent prior."""
    knots = np.arange(-3, _N_SPLINES + 1) / (_N_SPLINES - 3)
    places = (np.arange(_N_CELLS) + 0.5) / _N_CELLS
    splines = BSpline(knots, np.eye(_N_SPLINES), 3)(places)
    differences = np.diff(np.eye(_N_SPLINES), 2, axis=0)
    return splines @ np.linalg.pinv(differences)


def _cell_edges(tallies: Tallies, shape: np.ndarray) -> np.ndarray:
    """Space cells evenly in a blend of a wider Beta's mass and softened log-odds.

    Log-odds are softened below one head in the largest totals, where data end.
    """
    angles, reach = tallies.angles, 3 * tallies.widths
    ends = np.clip([(angles - reach).min(), (angles + reach).max()], 0, RIGHT_ANGLE)
    floor = 1 / tallies.totals.max()
    heads, tails = np.exp(log_probabilities(ends)) + floor
    low, high = np.log(heads / tails)
    log_odds = np.linspace(low, high, 1025)
    probabilities = (1 + 2 * floor) * expit(np.array([log_odds, -log_odds])) - floor
    angles = np.arctan2(*np.sqrt(np.maximum(probabilities, 0)))
    mass = betainc(*np.minimum(shape, 1 + shape / 3), to_bias(angles))
    blend = np.linspace(0, 1, len(angles)) + (mass - mass[0])
    return np.interp(np.linspace(0, blend[-1], _N_CELLS + 1), blend, angles)


def _cell_likelihood(tallies: Tallies, edges: np.ndarray) -> np.ndarray:
    """Return each coin's mean relative likelihood over each cell."""
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    own_width = np.interp(tallies.angles, centres, widths)
    # A likelihood narrower than a cell can slip between centres: widen it, and then
    # restore its integral, which is known.
    blurred = tallies.capped((0.8 / own_width) ** 2)
    likelihood = relative_likelihood(likelihood_factors(blurred), centres)
    sharp = np.flatnonzero(blurred.totals < tallies.totals)
    heads, tails, _ = tallies.take(sharp)
    area = np.exp(betaln(heads + 0.5, tails + 0.5) - best_log_likelihood(heads, tails))
    likelihood[sharp] *= (area / 2 / (likelihood[sharp] @ widths))[:, None]
    return likelihood
