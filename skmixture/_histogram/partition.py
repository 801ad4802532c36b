"""The automatic solver: bins as wide as a pilot density says that they should be."""

import math

import numpy as np

from skmixture._core.jit import kernel
from skmixture._histogram.jumps import place_jumps
from skmixture._histogram.pieces import Pieces, fit_pieces, flat_likelihood
from skmixture._histogram.tally import Tally, rank, settle

# The width of least L1 error is about this times (n f s²)^(-1/3), where f is the
# density and s the slope of its logarithm.
_WIDTH_FACTOR = 1.8
# The share of the change in slope between pieces that is counted as hidden slope.
_BEND_SHARE = 0.4
_MOST_BEND = 4.0
# The numbers of equal bins that are tried.
_EQUAL_SIZES = np.array([*range(1, 33), 36, 40, 45, 50, 57, 64, 72, 80, 90, 100, 120])
# In units of log n nats, set by simulation: the cost of an equal bin, the lead needed
# over one bin, and what the pilot's bins are better than its score says.
_EQUAL_BIN_COST = 0.26
_LEAD_OVER_ONE_BIN = 0.5
_SLOPE_CREDIT = 0.85
_SMALL_SAMPLE = 100


def choose_edges(tally: Tally) -> np.ndarray:
    """Return rising edges that aim at the least total variation distance."""
    pieces = fit_pieces(tally)
    is_jump, placed = place_jumps(tally, pieces)
    if n_bins := _equal_bins_if_better(tally, pieces, placed[0], placed[-1]):
        edges = np.linspace(placed[0], placed[-1], n_bins + 1)
    else:
        edges = _subdivide(pieces, is_jump, placed)
    return _settle_all(tally, edges)


def _equal_bins_if_better(tally: Tally, pieces: Pieces, low: float, high: float) -> int:
    """Return a number of equal bins that explains the data better, or 0.

    Equal bins spend nothing on choosing edges, so they can afford to show structure
    that is too faint for any one cut to pay its way.
    """
    n = tally.n_effective
    most = min(max(3 * n ** (1 / 3), n / 8), tally.values.size)
    if most < 3:
        return 0
    sizes = _EQUAL_SIZES[: _EQUAL_SIZES.searchsorted(int(most), side="right")]
    log_n = math.log(n)
    likelihoods = _equal_bin_likelihoods(tally, low, high, sizes) / log_n
    n_cuts = sizes - 1
    scores = likelihoods - _EQUAL_BIN_COST * n_cuts
    best = scores.argmax()
    credit = _SLOPE_CREDIT * np.count_nonzero(pieces.slopes)
    to_beat = max(pieces.score / log_n + credit, scores[0] + _LEAD_OVER_ONE_BIN)
    if best >= 2 and scores[best] > to_beat:
        return int(sizes[best])
    if 25 <= n < _SMALL_SAMPLE and pieces.slopes.tolist() == [0]:
        # Few values cannot tell flat from humped, and few real columns are flat. So
        # five to seven bins need to gain little more than chance, half a nat a cut.
        gains = ((likelihoods - likelihoods[0]) * log_n - 0.6 * n_cuts)[4:7]
        if gains.max(initial=0) > 0:
            return 5 + int(gains.argmax())
    return 0


@kernel
def _equal_bin_likelihoods(
    tally: Tally, low: float, high: float, sizes: np.ndarray
) -> np.ndarray:
    """Return the log-likelihood of equal bins, for each number of them."""
    likelihoods = np.zeros(sizes.size)
    tied = tally.step > 0 or tally.below[-1] > 1.01 * tally.values.size * tally.unit
    for index, n_bins in enumerate(sizes):
        left, start = low, 0
        for j in range(1, n_bins + 1):
            right, stop = high, tally.values.size
            if j < n_bins:
                right = low + (high - low) * j / n_bins
                right = settle(tally, right) if tied else right
                stop = rank(tally.values, right)
            if right > left:
                count = (tally.below[stop] - tally.below[start]) / tally.unit
                likelihoods[index] += flat_likelihood(count, right - left)
                left, start = right, stop
    return likelihoods


@kernel
def _subdivide(pieces: Pieces, is_jump: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """Spread edges between the jumps, each bin with its local best width.

    The pilot's other edges are dropped: they were picked for fitting the noise.
    """
    edges, counts, slopes, _ = pieces
    needed = np.zeros(edges.size)  # bins, up to each edge
    for j in range(counts.size):
        width = edges[j + 1] - edges[j]
        bend = 0.0
        for other in range(j - 1, j + 2, 2):
            if not is_jump[max(j, other)]:
                ratio = width / (edges[other + 1] - edges[other])
                bend += abs(slopes[j] - slopes[other] * ratio) * ratio / (1 + ratio)
        fall = abs(slopes[j]) + 1e-9
        squared_slope = fall**2 + (_BEND_SHARE * min(bend, _MOST_BEND)) ** 2
        peak = counts[j] * fall / -np.expm1(-fall)
        mean_root = -3 * np.expm1(-fall / 3) / fall
        n_bins = (peak * squared_slope) ** (1 / 3) * mean_root / _WIDTH_FACTOR
        needed[j + 1] = needed[j] + n_bins

    out = np.empty(edges.size + int(needed[counts.size]))
    out[0], size, start = placed[0], 1, 0
    for stop in range(1, edges.size):
        if not is_jump[stop]:
            continue
        n_bins = int(needed[stop] - needed[start] + 0.8)
        for b in range(1, n_bins):
            level = needed[start] + (needed[stop] - needed[start]) * b / n_bins
            j = rank(needed, level) - 1
            share = (level - needed[j]) / (needed[j + 1] - needed[j])
            # Invert the integral of the cube root of the density, from its high end.
            rising, fall = slopes[j] > 0, abs(slopes[j]) + 1e-9
            share = 1 - share if rising else share
            offset = -3 * np.log1p(share * np.expm1(-fall / 3)) / fall
            offset *= edges[j + 1] - edges[j]
            out[size] = edges[j + 1] - offset if rising else edges[j] + offset
            size += placed[start] < out[size] < placed[stop]
        out[size], size, start = placed[stop], size + 1, stop
    return out[:size]


@kernel
def _settle_all(tally: Tally, edges: np.ndarray) -> np.ndarray:
    """Settle inner edges in place; drop repeats and those between equal heights."""
    last, size = edges[edges.size - 1], 1
    start, height = 0, -1.0
    for j in range(1, edges.size):
        edge, stop = last, tally.values.size
        if j < edges.size - 1:
            edge = settle(tally, edges[j])
            stop = rank(tally.values, edge)
            if min(edge - edges[size - 1], last - edge) <= tally.step / 2:
                continue
        previous = height
        count = (tally.below[stop] - tally.below[start]) / tally.unit
        height = count / (edge - edges[size - 1])
        size -= abs(height - previous) <= 1e-9 * height
        edges[size], size, start = edge, size + 1, stop
    return edges[:size]
