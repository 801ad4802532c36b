"""How many tied rows make one independent observation.

Weights, joins, resampling and heaping all make counts vary more than Poisson counts
would. As in quasi-likelihood (Wedderburn 1974), one factor discounts them all.
"""

import numpy as np

from skmixture._histogram.tally import FEW_VALUES, Tally

# An atom stands out far more than the value with this many ahead of it.
_MOST_ATOMS = 10
_ATOM_LEAD = 2.0
_MOST_VALUES = 16384


def dispersion(tally: Tally) -> float:
    """Return the variance of the counts over their mean, at least 1; atoms aside.

    On a grid, a count is expected to be the mean of its neighbours'. Off a grid
    chance makes no ties, so each one is a copy.
    """
    values, below, unit, step = tally
    if values.size <= FEW_VALUES or tally.n_effective <= 1.1 * values.size:
        return 1.0
    i = np.arange(1, values.size - 1, 1 + values.size // _MOST_VALUES)
    left, own, right = ((below[j + 1] - below[j]) / unit for j in (i - 1, i, i + 1))
    before, after = values[i] - values[i - 1], values[i + 1] - values[i]
    even = (before < 1.5 * after) & (after < 1.5 * before)
    even &= step > 0 or 2 * own[even].sum() > own.sum()  # a few are so by chance
    beside = left * (even | (before < 1.5 * step))
    beside += right * (even | (after < 1.5 * step))
    residuals = np.abs(own - beside / 2)
    ordinary = residuals <= _ATOM_LEAD * np.sort(residuals)[-_MOST_ATOMS - 1]
    own, beside, residuals = own[ordinary], beside[ordinary], residuals[ordinary]
    pearson = residuals**2 / np.maximum(own + beside / 4, 1)
    # Weighed to the heavy counts, so that none of them looks like a peak.
    return max(float((own**2 * pearson).sum() / max((own**2).sum(), 1)), 1.0)
