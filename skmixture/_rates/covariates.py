"""The terms of a regression: smooth functions of numbers, and effects of groups."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtri

from skmixture._core.persist import Value
from skmixture._rates.table import Labels
from skmixture._rates.tallies import spread_rows

_N_SPLINES = 10


@dataclass(frozen=True, eq=False)
class Smooth(Value):
    """A line plus a P-spline (Eilers and Marx 1996), constant beyond its `quantiles`.

    Knots are even in the mean of a value and its normal score, so that they serve
    both the bulk of a skewed column and its tail.
    """

    quantiles: np.ndarray
    places: np.ndarray
    scale: float
    means: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        distinct, owners = np.unique(values, return_inverse=True)
        masses = np.bincount(owners, weights) / weights.sum()
        scores = ndtri(np.clip(np.cumsum(masses) - masses / 2, 1e-9, 1 - 1e-9))
        steps = np.linspace(scores[0], scores[-1], 4 * _N_SPLINES)
        kept = np.unique(np.searchsorted(scores[:-1], steps))
        places = np.mean([(x - x[0]) / (np.ptp(x) or 1) for x in (distinct, scores)], 0)
        sample = distinct[spread_rows(masses, 256, distinct)]
        mean = np.average(values, weights=weights)
        scale = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        smooth = cls(distinct[kept], places[kept], float(scale), np.zeros(1))
        return replace(smooth, means=smooth.basis(sample).mean(axis=0))

    def basis(self, values: np.ndarray) -> np.ndarray:
        """Return the line, then any bends, whose coefficients share a normal prior."""
        known = self.quantiles
        if len(known) == 1:
            return np.zeros((len(values), 1))
        columns = (
            np.clip(values, known[0], known[-1])[:, None] - known[0]
        ) / self.scale
        if len(known) > 2:
            bends = _bends()(np.interp(values, known, self.places))
            columns = np.hstack([columns, bends])
        return columns - self.means

    def overshoot(self, values: np.ndarray) -> np.ndarray:
        """Return how far each value is beyond the fitted range, in lengths of it."""
        ends = self.quantiles[[0, -1]]
        return np.abs(values - np.clip(values, *ends)) / (np.ptp(ends) or np.inf)


@cache
def _bends() -> BSpline:
    """Return splines on [0, 1], with a slope and second differences as weights."""
    knots = np.arange(-3, _N_SPLINES + 1) / (_N_SPLINES - 3)
    differences = np.diff(np.eye(_N_SPLINES), 2, axis=0)
    slope = np.arange(_N_SPLINES) - (_N_SPLINES - 1) / 2
    return BSpline(knots, np.column_stack([slope, np.linalg.pinv(differences)]), 3)


@dataclass(frozen=True, eq=False)
class Groups(Value):
    """Effects on the log-odds, drawn from a normal distribution of this `variance`.

    Given an error e in the regression's coefficients, group g's effect is normal, with
    mean ``effects[g] - loadings[g] @ e`` and variance ``variances[g]``.
    """

    names: np.ndarray
    effects: np.ndarray
    variances: np.ndarray
    loadings: np.ndarray
    variance: float

    def find(self, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's place in `names`, and whether its group is there at all."""
        places = np.searchsorted(self.names[:-1], labels.names)
        return places[labels.codes], (self.names[places] == labels.names)[labels.codes]
