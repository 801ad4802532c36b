"""The guarantee: a histogram stays in the Dvoretzky-Kiefer-Wolfowitz band of its data.

With probability 1 - α, the true distribution function is within √(log(2/α) / 2n) of
the sample's (Massart 1990). So a histogram that leaves this band is wrong, whatever
chose its edges. Each value counts as spread over its own interval (see `tally`).
"""

import math

import numpy as np

from skmixture._core.jit import kernel
from skmixture._histogram.tally import Tally, position, rank

_LEVEL = 0.01
# Ties that look like copies or heaps may be real, so they widen the band only this far.
_WIDEST_FOR_TIES = 0.025
_BLOCK = 16  # values that are cleared at one look


def band_width(n_rows: float, dispersion: float) -> float:
    """Return the half-width of the band, for counts of this dispersion."""
    width = math.sqrt(math.log(2 / _LEVEL) / (2 * n_rows))
    return max(width, min(width * math.sqrt(dispersion), _WIDEST_FOR_TIES))


@kernel
def keep_in_band(tally: Tally, edges: np.ndarray, tolerance: float) -> np.ndarray:
    """Split each bin where it strays furthest from the data, until none strays."""
    values, below = tally.values, tally.below
    # Finished edges grow from the front, and those still to reach wait at the back.
    out = np.empty(edges.size + 2 * values.size)
    size, waiting, start = 1, out.size - edges.size + 1, 0
    out[0] = edges[0]
    for j in range(1, edges.size):
        out[waiting + j - 1] = edges[j]
    while waiting < out.size:
        left, right = out[size - 1], out[waiting]
        stop = rank(values, right) if waiting < out.size - 1 else values.size
        base, height = below[start], (below[stop] - below[start]) / (right - left)
        worst, split = tolerance * below[values.size], left
        for first in range(start, stop, _BLOCK):
            end = min(first + _BLOCK, stop)
            low = values[first - 1] if first > start else left
            high = values[end] if end < stop else right
            over = base + height * (high - left) - below[first]
            if max(over, below[end] - base - height * (low - left)) <= worst:
                continue
            for cut in range(2 * first, 2 * end):
                edge = position(tally, cut)
                error = abs(base + height * (edge - left) - below[(cut + 1) >> 1])
                if error > worst and min(edge - left, right - edge) > tally.step / 2:
                    worst, split = error, edge
        if split > left:
            waiting -= 1
            out[waiting] = split
        else:
            out[size], size, waiting, start = right, size + 1, waiting + 1, stop
    return out[:size]
