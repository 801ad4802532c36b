"""Mixtures of Betas, one for each row: their tails and quantiles."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaln, expit, log_expit, ndtr, ndtri

# With both shapes beyond this, the log-odds are normal to within 0.1% of probability.
_NORMAL = 1e4


class BetaMixtures(NamedTuple):
    """Weights and shapes, each components x rows."""

    weights: np.ndarray
    a: np.ndarray
    b: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return np.sum(self.weights * self.a / (self.a + self.b), axis=0)

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Roughly, the mean and variance of each row's log-odds."""
        modes = np.log(self.a / self.b)
        mean = np.sum(self.weights * modes, axis=0)
        squares = (modes - mean) ** 2 + 1 / self.a + 1 / self.b
        return mean, np.sum(self.weights * squares, axis=0)

    def below(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's distribution function and density, over the log-odds."""
        used = self.weights > 1e-8
        rows = np.nonzero(used)[1]
        weights, a, b, x = (*(field[used] for field in self), log_odds[rows])
        sd = np.sqrt(1 / a + 1 / b)
        z = (x - np.log(a / b) + (1 / a - 1 / b) / 3) / sd
        cdf, density = ndtr(z), np.exp(-z * z / 2) / (np.sqrt(2 * np.pi) * sd)
        skewed = np.minimum(a, b) < _NORMAL
        a, b, x = a[skewed], b[skewed], x[skewed]
        # Take the side on which the bias keeps its digits.
        a, b, flipped = np.where(x > 0, b, a), np.where(x > 0, a, b), x > 0
        x = -np.minimum(np.abs(x), 1e4)
        cdf[skewed] = np.abs(flipped - betainc(a, b, expit(x)))
        density[skewed] = np.exp((a + b) * log_expit(-x) + a * x - betaln(a, b))
        return (
            np.bincount(rows, weights * cdf, len(log_odds)),
            np.bincount(rows, weights * density, len(log_odds)),
        )

    def quantile(self, probability: float) -> np.ndarray:
        """Return log-odds, by bracketed Newton steps on the probit of `below`."""
        target, (mean, variance) = ndtri(probability), self.moments
        reach = np.sqrt(variance)
        narrowest = np.sqrt(np.min(1 / self.a + 1 / self.b, axis=0))
        result = np.clip(mean + target * reach, -700, 700)
        low, high = np.full(len(mean), -700.0), np.full(len(mean), 700.0)
        rows = np.arange(len(mean))
        for n_iter in range(100):
            at = result[rows]
            cdf, density = BetaMixtures(*(field[:, rows] for field in self)).below(at)
            z = ndtri(np.clip(cdf, 1e-14, 1 - 1e-14))
            density *= np.abs(z) < 7.5  # further out, the probit has no digits
            slope = density * np.sqrt(2 * np.pi) * np.exp(z * z / 2) + 1e-100
            limit = reach[rows] * 2.0**n_iter
            step = np.clip((target - z) / slope, -limit, limit)
            low, high = np.where(z < target, at, low), np.where(z < target, high, at)
            inside = (low <= at + step) & (at + step <= high)
            inside &= n_iter < 8 or n_iter % 2 == 0  # Newton's steps can cycle
            # The last step goes unchecked, so it must not leap into another component.
            is_short = np.abs(step) < 0.1 * narrowest[rows]
            is_open = np.abs(target - z) > np.where(is_short, 3e-3, 1e-5)
            is_open &= high - low > 1e-9
            inside &= is_open | is_short
            fallback = np.where(is_open, (low + high) / 2, at)
            result[rows] = np.where(inside, at + step, fallback)
            rows, low, high = rows[is_open], low[is_open], high[is_open]
            if not len(rows):
                break
        return result

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Return rows x draws of independent biases."""
        uniforms = rng.random((self.a.shape[1], n_draws))
        chosen = np.zeros(uniforms.shape, int)
        for below in np.cumsum(self.weights[:-1], axis=0):
            chosen += uniforms > below[:, None]
        return rng.beta(*(np.take_along_axis(x.T, chosen, 1) for x in self[1:]))
