"""Picking rows above their thresholds, at a false discovery rate.

The prior was fitted without the thresholds. It may blur a spike that lies exactly at
one, and it misses rows that share no rate but each equal their own control's. So it is
one component of a mixture whose others are anchored at each row's threshold: a point
mass, and uniform slabs to either side (after adaptive shrinkage: Stephens 2017). The
weights are fitted to the rows among which the choice is made.
"""

import numpy as np
from scipy.special import ndtr

from skmixture._mixing.weights import mixture_weights
from skmixture._rates.posterior import Posterior
from skmixture._rates.table import Table
from skmixture._rates.tallies import (
    RIGHT_ANGLE,
    best_log_likelihood,
    log_probabilities,
    spread_rows,
)

# Imaginary rows: at their thresholds, if the prior has all its rows in a spike there;
# and following the prior, if it was fitted to more rows than are here.
_NULL_ROWS, _PRIOR_ROWS = 3, 10
_RUN = 20_000


def surest(true: np.ndarray, fdr: float) -> np.ndarray:
    """Take the likeliest rows while their mean probability of being false allows.

    Rows that tie are taken together or not at all.
    """
    levels, counts = np.unique(1 - true, return_counts=True)
    allowed = np.cumsum(counts * (levels - fdr)) <= 0
    return 1 - true <= levels[allowed].max(initial=-1)


def anchored_tails(
    table: Table, thresholds: np.ndarray, found: Posterior, n_fitted: float
) -> np.ndarray:
    """Return each row's probability of being above its threshold, an angle."""
    if found.null.min() > 0.5:  # likelier than not, no row is above at all
        return np.zeros(len(found.null))
    heads, tails, _ = table
    best, n_rows = best_log_likelihood(heads, tails), len(heads)
    log_p, log_q = log_probabilities(thresholds)
    logs = np.minimum([heads * log_p + tails * log_q, found.log_evidence] - best, 0)
    widths = 0.5 / np.sqrt(heads + tails + 1e-6)
    effects = np.arctan2(np.sqrt(heads), np.sqrt(tails)) - thresholds
    # The signed root of the deviance is close to normal even for small counts.
    reach = 2 * np.abs(effects) / widths
    z = np.sign(effects) * np.minimum(np.sqrt(-2 * logs[0]), reach)
    shortest = min(np.median(widths), RIGHT_ANGLE)
    n_slabs = int(2 * np.log2(1 + 2 * np.abs(z * widths).max() / shortest)) + 1
    slabs = shortest * 2 ** (np.arange(n_slabs) / 2)
    # Far slabs start half way out, or large effects would vouch for small ones.
    gaps = 0.5 * (slabs > 2.5 * shortest)

    def likelihood(rows: np.ndarray | slice) -> np.ndarray:
        """Return the columns: the threshold, the prior, slabs above, slabs below."""
        spans, at = slabs / widths[rows, None], z[rows, None]
        sides = [ndtr(spans - x) - ndtr(gaps * spans - x) for x in (at, -at)]
        sides = [side / (spans - gaps * spans) for side in sides]
        columns = np.exp(logs[:, rows].T), np.sqrt(2 * np.pi) * np.hstack(sides)
        return np.hstack(columns) + 1e-100

    size = min(n_rows, _RUN)
    sample = spread_rows(np.ones(n_rows), size, z + 1e-6 * logs[1])
    # A third imaginary row, anywhere but above, keeps a few rows from deciding alone.
    imaginary = np.eye(3, 2 + 2 * n_slabs)
    imaginary[2] = np.r_[1, 0, np.repeat([0, 1], n_slabs)]
    counts = (
        _NULL_ROWS * found.null.mean(),
        np.clip(n_fitted - n_rows, 0, _PRIOR_ROWS),
        1,
    )
    weights = mixture_weights(
        np.vstack([likelihood(sample), imaginary]),
        np.r_[np.ones(size), counts],
        np.ones(imaginary.shape[1]),
        tol=0.01 / size,
    ).weights
    true = np.minimum(found.tail, 1 - found.null)
    for first in range(0, n_rows, _RUN):
        run = slice(first, first + _RUN)
        joint = likelihood(run) * weights
        above = joint[:, 1] * true[run] + joint[:, 2 : 2 + n_slabs].sum(axis=1)
        true[run] = above / joint.sum(axis=1)
    return true * (thresholds < RIGHT_ANGLE)
