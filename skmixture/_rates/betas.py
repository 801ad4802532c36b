"""Mixtures of a few Beta distributions, of which spikes are the narrowest."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from skmixture._core.jit import kernel
from skmixture._rates.newton import Maximum, maximise
from skmixture._rates.tallies import RIGHT_ANGLE, Tallies, best_log_likelihood

# Log-odds beyond which a bias is 0 or 1 for every purpose.
MAX_LOG_ODDS = 45.0

Derivatives = tuple[float, np.ndarray, np.ndarray]


class Betas(NamedTuple):
    """Beta(a, b) components: log weight, log(a / b) and log(a + b) of each.

    An infinite log size is a spike.
    """

    log_weights: np.ndarray
    log_odds: np.ndarray
    log_sizes: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    @property
    def angles(self) -> np.ndarray:
        return np.arctan(np.exp(self.log_odds / 2))

    @property
    def is_spike(self) -> np.ndarray:
        return np.isinf(self.log_sizes)

    @property
    def shapes(self) -> np.ndarray:
        """The rows a and b."""
        return np.exp(self.log_sizes) * expit([self.log_odds, -self.log_odds])


def make_betas(angles: np.ndarray, weights: np.ndarray, spreads: ArrayLike) -> Betas:
    """Return the betas with these centres and standard deviations, both in angle."""
    with np.errstate(divide="ignore"):
        log_odds = 2 * np.log(np.tan(np.clip(angles, 0, RIGHT_ANGLE)))
        log_odds = np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)
        log_sizes = -2 * np.log(2 * np.broadcast_to(spreads, angles.shape))
    return Betas(np.log(weights), log_odds, log_sizes)


class BetaFit(NamedTuple):
    """Fitted betas, with their total log-likelihood."""

    betas: Betas
    log_likelihood: float
    n_parameters: int
    n_iter: int
    converged: bool


def fit_betas(
    tallies: Tallies,
    start: Betas,
    tol: float,
    max_iter: int,
    tied: bool = False,
    needed: float = -np.inf,
) -> BetaFit:
    """Maximise the likelihood from `start`, to within `tol` nats in all.

    Spikes stay spikes. With `tied`, the other betas keep the ratios of their sizes.
    A fit that cannot hope for the `needed` log-likelihood is given up.
    """
    best = best_log_likelihood(tallies.heads, tallies.tails)
    objective = partial(log_likelihood, tallies, best)
    betas, top, free = climb(objective, start, tol, max_iter, tied, needed)
    return BetaFit(betas, top.value, len(free), top.n_iter, top.converged)


def climb(
    objective: Callable[[Betas], Derivatives],
    start: Betas,
    tol: float,
    max_iter: int,
    tied: bool = False,
    needed: float = -np.inf,
) -> tuple[Betas, Maximum, np.ndarray]:
    """Maximise a function of the 3k fields; also return the free directions."""
    n_betas = len(start.log_odds)
    axes = np.eye(3 * n_betas)
    sizes = axes[2 * n_betas :][~start.is_spike]
    sizes = sizes.sum(axis=0, keepdims=True) if tied else sizes
    heaviest = start.log_weights.argmax()
    free = np.vstack([np.delete(axes[: 2 * n_betas], heaviest, axis=0), sizes])
    origin = np.concatenate(start)

    def betas_at(point: np.ndarray) -> Betas:
        return Betas(*(origin + point @ free).reshape(3, n_betas))

    def restricted(point: np.ndarray) -> Derivatives:
        value, gradient, hessian = objective(betas_at(point))
        return value, free @ gradient, free @ hessian @ free.T

    top = maximise(restricted, np.zeros(len(free)), tol, max_iter, needed)
    return betas_at(top.point), top, free


def log_likelihood(tallies: Tallies, best: np.ndarray, betas: Betas) -> Derivatives:
    """Return the log-likelihood above `best`, and its derivatives in the 3k fields."""
    terms = beta_binomial_terms(
        tallies.heads, tallies.tails, betas.log_odds[:, None], betas.log_sizes[:, None]
    )
    terms[0] -= best
    return mix_terms(terms, betas.weights[:, None], tallies.weights)


def mix_terms(
    terms: np.ndarray, weights: np.ndarray, row_weights: np.ndarray
) -> Derivatives:
    """Turn the components' `beta_binomial_terms` into those of their mixture.

    `weights` is components x 1, or components x coins. `terms` is overwritten.
    """
    n_betas = len(weights)
    logs = terms[0] + np.log(weights + 1e-300)
    top = logs.max(axis=0)
    responsibilities = np.exp(logs - top)
    density = responsibilities.sum(axis=0)
    value = row_weights @ (np.log(density) + top)
    responsibilities /= density

    terms[0] = 1
    slopes = terms[:3] * responsibilities
    scores = slopes.reshape(3 * n_betas, -1)
    gradient = scores @ row_weights
    hessian = -(scores * row_weights) @ scores.T
    own = (slopes * row_weights).transpose(1, 0, 2) @ terms.transpose(1, 2, 0)
    own[:, 1:, 1:3] += own[:, 0, [[3, 4], [4, 5]]]
    each = np.arange(n_betas)
    hessian.reshape(3, n_betas, 3, n_betas)[:, each, :, each] += own[:, :, :3]
    # The weights are a softmax, whose normaliser every coin pays for.
    weighted = weights * (row_weights if weights.shape[1] > 1 else row_weights.sum())
    totals = weighted.sum(axis=1)
    gradient[:n_betas] -= totals
    hessian[:n_betas, :n_betas] += weighted @ weights.T
    hessian[each, each] -= totals
    return value, gradient, hessian


def log_pq(log_odds: np.ndarray) -> np.ndarray:
    """Return log(p (1 - p)). A Beta's log-odds vary by about 1 / (size p (1 - p))."""
    distances = np.abs(log_odds)
    return -distances - 2 * np.log(1 + np.exp(-distances))


def beta_binomial_terms(
    heads: np.ndarray, tails: np.ndarray, log_odds: np.ndarray, log_sizes: np.ndarray
) -> np.ndarray:
    """Return each component's log-likelihood f of each coin, with its derivatives.

    For x the log-odds and y the log size: f, f_x, f_y, f_xx, f_xy and f_yy. The
    parameters are components x 1, or components x coins.
    """
    terms = np.empty((6, len(log_odds), len(heads)))
    _fill_terms(*map(np.ascontiguousarray, (heads, tails, log_odds, log_sizes)), terms)
    return terms


@kernel
def _stirling_remainders(z: float) -> tuple[float, float, float]:
    """Return lgamma(z) - (z - 1/2) log z + z - log(2 pi) / 2, and two derivatives."""
    x, product, first, second = z, 1.0, 0.0, 0.0
    while x < 7.0:
        product *= x
        first -= 1 / x
        second += 1 / (x * x)
        x += 1.0
    r = 1 / x
    s = r * r
    value = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680)))
    slope = -s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))
    bend = r * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s / 30)))
    if x > z:
        log_x, log_z = math.log(x), math.log(z)
        value += (x - 0.5) * log_x - (z - 0.5) * log_z - (x - z) - math.log(product)
        slope += first + log_x - log_z - 0.5 * (r - 1 / z)
        bend += second + r - 1 / z + 0.5 * (s - 1 / (z * z))
    return value, slope, bend


@kernel
def _log_rising(
    a: float, at_a: tuple[float, float, float], count: float
) -> tuple[float, float, float]:
    """Return log(gamma(a + count) / gamma(a) / a**count).

    Also returns two derivatives in log(a) of log(gamma(a + count) / gamma(a)).
    Differences of lgamma itself lose every digit when a is huge.
    """
    if count == 0.0:
        return 0.0, 0.0, 0.0
    z = a + count
    at_z = _stirling_remainders(z)
    growth = math.log1p(count / a)
    value = (z - 0.5) * growth - count + at_z[0] - at_a[0]
    first = a * (growth + at_z[1] - at_a[1]) + 0.5 * count / z
    second = a * a * (at_z[2] - at_a[2]) - count / z * (a + 0.5 * (a + z) / z)
    return value, first, first + second


@kernel
def _log_ratio(a: float, b: float, h: float, t: float) -> float:
    """Return the log-likelihood less the heads' `_log_rising`, for very many tails."""
    before = _log_rising(b, _stirling_remainders(b), a)[0]
    after = _log_rising(b + t, _stirling_remainders(b + t), a + h)[0]
    return before - after - a * math.log1p(t / b) + h * math.log(a / (b + t))


@kernel
def _fill_terms(
    heads: np.ndarray,
    tails: np.ndarray,
    log_odds: np.ndarray,
    log_sizes: np.ndarray,
    terms: np.ndarray,
) -> None:
    for j in range(len(log_odds)):
        for i in range(len(heads)):
            if i < log_odds.shape[1]:
                rarer = math.exp(-abs(log_odds[j, i]))
                log_p = min(log_odds[j, i], 0.0) - math.log1p(rarer)
                log_q = min(-log_odds[j, i], 0.0) - math.log1p(rarer)
                p, q = 1 / (1 + rarer), rarer / (1 + rarer)
                p, q = (p, q) if log_odds[j, i] > 0 else (q, p)
                size = math.exp(log_sizes[j, i])
                at_a = _stirling_remainders(size * p)
                at_b = _stirling_remainders(size * q)
                at_size = _stirling_remainders(size)
            h, t = heads[i], tails[i]
            if size < np.inf:
                a = _log_rising(size * p, at_a, h)
                b = _log_rising(size * q, at_b, t)
                both = _log_rising(size, at_size, h + t)
            else:
                a, b, both = (0.0, h, 0.0), (0.0, t, 0.0), (0.0, h + t, 0.0)
            terms[0, j, i] = h * log_p + t * log_q + a[0] + b[0] - both[0]
            if t > max(1e9, 1e3 * (size * p + h)):  # that difference lost its digits
                terms[0, j, i] = a[0] + _log_ratio(size * p, size * q, h, t)
            terms[1, j, i] = q * a[1] - p * b[1]
            terms[2, j, i] = a[1] + b[1] - both[1]
            terms[3, j, i] = q * q * a[2] + p * p * b[2] - p * q * (a[1] + b[1])
            terms[4, j, i] = q * a[2] - p * b[2]
            terms[5, j, i] = a[2] + b[2] - both[2]
