"""Codes for a classifier: groups of about equal weight that never erase a column."""

import math

import numpy as np

from skmixture._histogram.tally import Tally

_FEWEST_CODES = 5


def quantile_cuts(tally: Tally, n_effective: float, most: int | None) -> np.ndarray:
    """Return the points that part the quantile groups, each between two values.

    A value that is heavy enough to fill a group gets one to itself. Unless `most` is
    given, the groups are fifths, cut finer with the cube root of the sample size.
    """
    values, below = tally.values, tally.below
    n_groups = most or _FEWEST_CODES * max(1, int(math.cbrt(n_effective) / 10))
    if n_groups >= values.size:
        starts = np.arange(1, values.size)
    else:
        share = below[-1] / n_groups
        at = below.searchsorted(share * np.arange(1, n_groups), side="right") - 1
        heavy = at[below[at + 1] - below[at] >= share]
        starts = np.array(
            sorted({*at.tolist(), *(heavy + 1).tolist()} - {0, values.size}), int
        )
    while most and starts.size >= most:
        ends = np.concatenate(([0.0], below[starts], below[-1:]))
        starts = np.delete(starts, (ends[2:] - ends[:-2]).argmin())
    lower, upper = values[starts - 1], values[starts]
    return np.maximum((lower + upper) / 2, np.nextafter(lower, upper))
