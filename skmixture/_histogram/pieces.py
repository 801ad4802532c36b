"""A pilot density of flat and exponential pieces, fitted by penalised likelihood."""

import math
from typing import NamedTuple

import numpy as np

from skmixture._core.jit import inlined, kernel
from skmixture._histogram.tally import Tally, locate

# All costs are in nats of log-likelihood.
_SWITCH_COST = 7.0  # between flat and sloped pieces, which tend to come in runs
_SLOPED_END_COST = 4.0
_CLUSTER_COST = 20.0  # over a piece's count: a few close values may be chance
_WORTH_A_LOOK = 3.0
_MOST_FINE_CUTS = 4096
_MOST_ROUNDS = 7
_STEEPEST = 0.9999  # the squared tilt; 1 puts all the mass on one edge


class Pieces(NamedTuple):
    """A density that is log-linear between edges, and may jump at them."""

    edges: np.ndarray
    counts: np.ndarray
    slopes: np.ndarray  # the rise in log density across each piece
    score: float  # log-likelihood, less the costs


@kernel
def fit_pieces(tally: Tally) -> Pieces:
    """Find the best pieces among coarse cuts, then zoom in on the cuts chosen."""
    n = tally.below[-1] / tally.unit
    cuts = coarse = _coarse_cuts(tally)
    n_pieces, previous = 1, -math.inf
    for round_ in range(_MOST_ROUNDS):
        flat_cost, sloped_cost = _piece_costs(n, n_pieces)
        cuts, edges, below = locate(tally, cuts)
        moments = cell_moments(tally, cuts, edges)
        chosen, slopes, score = best_pieces(
            edges, below, moments, flat_cost, sloped_cost
        )
        # Keep what was chosen, in place; `below` becomes the count of each piece.
        for j, index in enumerate(chosen):
            cuts[j], edges[j] = cuts[index], edges[index]
            if j < slopes.size:
                below[j] = below[chosen[j + 1]] - below[index]
        if chosen.size == 2 or score < previous + 1:
            break
        # The ratio varies, so that each round tries new cuts.
        cuts = _zoom(cuts[: chosen.size], 2.5 + 0.3 * (round_ % 3))
        if round_ == 0:
            n_pieces = chosen.size - 1
            cuts = _interleave(cuts, coarse)
        else:
            previous = score
    return Pieces(
        edges[: slopes.size + 1], below[: slopes.size], slopes, score + flat_cost
    )


@inlined
def _piece_costs(n: float, n_pieces: float) -> tuple[float, float]:
    """Price a flat and a sloped piece.

    As in a description length, a piece costs more with more data, and less where
    there are many pieces. The constants were set by simulation.
    """
    log_n = math.log(max(n, 1.0))
    flat = 0.5 * log_n + min(0.7 * log_n, 5.0) - 1.6 * math.log(n_pieces)
    return flat, flat + max(0.3 * log_n - 1, 0.5)


@inlined
def _coarse_cuts(tally: Tally) -> np.ndarray:
    n, last = tally.below[-1] / tally.unit, 2 * tally.values.size - 1
    stride = math.ceil(last / min(_MOST_FINE_CUTS, n / 2 + 8))
    cuts = np.empty((last + stride - 1) // stride + 1, np.int64)
    for j in range(cuts.size):
        cuts[j] = min(j * stride, last)
    cuts, edges, below = locate(tally, cuts)
    return cuts[: _thin(cuts, edges, below, 8 + int(3 * min(n, 1e5) ** (1 / 3)))]


@inlined
def flat_likelihood(count: float, width: float) -> float:
    """Return one bin's term in the log-likelihood of a histogram."""
    return count * np.log(count / width) if count > 0 else 0.0


@inlined
def _thin(cuts: np.ndarray, edges: np.ndarray, below: np.ndarray, goal: int) -> int:
    """Drop every other dull cut, in place, until about `goal` stay; return how many."""
    size = cuts.size
    for _ in range(10):
        if size <= goal:
            break
        kept = j = 1
        while j < size:
            if j < size - 1:
                left, right = below[j] - below[kept - 1], below[j + 1] - below[j]
                gain = (
                    flat_likelihood(left, edges[j] - edges[kept - 1])
                    + flat_likelihood(right, edges[j + 1] - edges[j])
                    - flat_likelihood(left + right, edges[j + 1] - edges[kept - 1])
                )
                j += gain < _WORTH_A_LOOK
            cuts[kept], edges[kept], below[kept] = cuts[j], edges[j], below[j]
            kept += 1
            j += 1
        size = kept
    return size


@inlined
def _zoom(cuts: np.ndarray, ratio: float) -> np.ndarray:
    """Surround each cut by others, at distances that grow by `ratio`."""
    out = np.empty(cuts.size * 64, np.int64)
    size = 0
    for j in range(cuts.size - 1):
        out[size] = cuts[j]
        first = size = size + 1
        distance = 1.0
        while 2 * distance <= cuts[j + 1] - cuts[j]:
            out[size] = cuts[j] + int(distance)
            size += 1
            distance *= ratio
        for mirrored in range(size - 1, first - 1, -1):
            out[size] = cuts[j] + cuts[j + 1] - out[mirrored]
            size += 1
    out[size] = cuts[cuts.size - 1]
    return out[: size + 1]


@inlined
def _interleave(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge two sorted arrays; numba takes seconds to compile a sort."""
    out = np.empty(first.size + second.size, np.int64)
    i = 0
    for size in range(out.size):
        j = size - i
        from_first = j == second.size or (i < first.size and first[i] <= second[j])
        out[size] = first[i] if from_first else second[j]
        i += from_first
    return out


@kernel
def cell_moments(tally: Tally, cuts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Sum each cell's distances from its left edge; large cells by trapezoids."""
    values, below = tally.values, tally.below
    moments = np.empty(cuts.size - 1)
    for j in range(moments.size):
        start, stop = (cuts[j] + 1) >> 1, (cuts[j + 1] + 1) >> 1
        stride = 1 + min(values.size // 4096, (stop - start) // 16)
        total = 0.0
        for i in range(start, stop, stride):
            end = min(i + stride, stop)
            middle = (values[i] + values[end - 1]) / 2
            total += (below[end] - below[i]) / tally.unit * (middle - edges[j])
        moments[j] = total
    return moments


@kernel
def best_pieces(
    edges: np.ndarray,
    below: np.ndarray,
    moments: np.ndarray,
    flat_cost: float,
    sloped_cost: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Choose edges and kinds of piece by dynamic programming.

    Returns the indices of the chosen edges, the slopes and the score. A piece's
    *tilt* t is its mean, from -1 at its left edge to 1 at its right. Its likeliest
    slope is twice the inverse Langevin function of t, taken here from a rational
    approximation whose integral gives the gain in likelihood.
    """
    size = edges.size
    # Entry 2 * j + kind: the best way up to edge j, before a flat or a sloped piece.
    best, tilts = np.empty(2 * size), np.empty(2 * size)
    source = np.empty(2 * size, np.int64)
    best[0], best[1] = 0.0, -_SWITCH_COST
    starts = np.empty(size, np.int64)
    sums, reached = np.empty(size), np.empty(size)
    n_starts = 0
    for j in range(1, size):
        starts[n_starts], sums[n_starts] = j - 1, 0.0
        n_starts += 1
        flat = sloped = -np.inf
        flat_from = sloped_from = 0
        sloped_tilt = 0.0
        for s in range(n_starts):
            i = starts[s]
            # Running sums of positive terms: prefix sums would cancel in long tails.
            shift = edges[j - 1] - edges[i]
            sums[s] += moments[j - 1] + (below[j] - below[j - 1]) * shift
            count, width = below[j] - below[i], edges[j] - edges[i]
            likelihood = flat_likelihood(count, width)
            tilt = gain = 0.0
            if count > 0:
                likelihood -= _CLUSTER_COST / max(count, 2)
                tilt = 2 * sums[s] / (count * width) - 1
                q = min(tilt * tilt, _STEEPEST)
                gain = count * (q * (1 / 2 - q * (1 / 20 + q / 15)) - np.log(1 - q))
            as_flat = best[2 * i] + likelihood - flat_cost
            as_sloped = best[2 * i + 1] + likelihood + gain - sloped_cost
            if as_flat > flat:
                flat, flat_from = as_flat, 2 * i
            if as_sloped > sloped:
                sloped, sloped_from, sloped_tilt = as_sloped, 2 * i + 1, tilt
            reached[s] = max(as_flat, as_sloped)

        switch = _SWITCH_COST if j < size - 1 else _SLOPED_END_COST
        for kind in range(2):
            after_flat, after_sloped = (
                flat - switch * kind,
                sloped - switch * (1 - kind),
            )
            best[2 * j + kind] = max(after_flat, after_sloped)
            source[2 * j + kind] = (
                flat_from if after_flat >= after_sloped else sloped_from
            )
            tilts[2 * j + kind] = 0.0 if after_flat >= after_sloped else sloped_tilt

        # A start that trails by more than a new piece costs will not catch up.
        hopeless = max(flat, sloped) - sloped_cost - _SWITCH_COST
        kept = 0
        for s in range(n_starts):
            starts[kept], sums[kept] = starts[s], sums[s]
            kept += reached[s] >= hopeless
        n_starts = kept

    entry, first = 2 * size - 2, size - 1
    starts[first] = size - 1
    while entry > 1:
        first -= 1
        q = min(tilts[entry] * tilts[entry], _STEEPEST)
        sums[first] = 2 * tilts[entry] * (3 - q * (6 + q - 2 * q * q) / 5) / (1 - q)
        entry = source[entry]
        starts[first] = entry >> 1
    return starts[first:], sums[first : size - 1], best[2 * size - 2]
