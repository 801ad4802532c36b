"""Where the density jumps, and where best to put the edge of a jump.

The likeliest edge hugs a data point and is noisy. The posterior median is nearer on
average, and a round number is nearer still when the process has a real threshold.
"""

import numpy as np

from skmixture._core.jit import inlined, kernel
from skmixture._histogram.pieces import Pieces
from skmixture._histogram.tally import Tally, is_heavy, rank, settle

_JUMP_CHI_SQUARE = 20.0
_JUMP_WIDTH_RATIO = 10.0
_FEWEST_AT_A_SHARP_END = 20
_GRID_SIZE = 96
_ROUND_PRIOR = 0.2  # of each family of round numbers, against 1 for all others


@kernel
def place_jumps(tally: Tally, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Return which edges of the pieces are jumps or ends, and the edges, improved."""
    edges, counts, slopes, _ = pieces
    last = counts.size
    is_jump, placed = np.empty(last + 1, np.bool_), np.empty(last + 1)
    for j in range(last + 1):
        a, b = max(j - 1, 0), min(j, last - 1)
        left_width, right_width = edges[a + 1] - edges[a], edges[b + 1] - edges[b]
        # Levels are counts per left_width, which keeps them finite at any scale.
        ratio = min(max(left_width / right_width, 1e-100), 1e100)
        left = counts[a] * _end_height(slopes[a]) * (j > 0)
        right = counts[b] * _end_height(-slopes[b]) * ratio * (j < last)
        variance = _end_variance(slopes[a], counts[a])
        variance += _end_variance(-slopes[b], counts[b])
        is_clear = (
            a == b
            or (slopes[a] == 0 and slopes[b] == 0)
            or min(counts[a], counts[b]) == 0
            or np.log(left / right) ** 2 > _JUMP_CHI_SQUARE * variance
        )
        is_jump[j] = is_clear or max(ratio, 1 / ratio) > _JUMP_WIDTH_RATIO
        placed[j] = edges[j]
        i = rank(tally.values, edges[j]) + (j == last)
        discrete = (
            is_heavy(tally, min(i, tally.values.size) - 1)
            or is_heavy(tally, i)
            or max(left, right) * tally.step > left_width / 2
        )
        if is_clear and not discrete:
            # The edge moves only as far as the levels on each side hold.
            width = left_width / (1 + abs(slopes[a]))
            ratio *= (1 + abs(slopes[b])) / (1 + abs(slopes[a]))
            left, right = left * (width / left_width), right * (width / left_width)
            placed[j] = _place(tally, edges[j], left, right, width, ratio, a == b)

    placed[0], placed[last] = min(placed[0], edges[0]), max(placed[last], edges[last])
    return is_jump, placed


@inlined
def _end_height(slope: float) -> float:
    """Return the density at the right end of a piece, over its mean density."""
    return slope / -np.expm1(-slope) if slope else 1.0


@inlined
def _end_variance(slope: float, count: float) -> float:
    """Approximate the variance of the log density at the right end of a piece."""
    return (max(4.0, min(slope, 0.0) ** 2) if slope else 1.0) / count


@kernel
def _place(
    tally: Tally,
    edge: float,
    left: float,
    right: float,
    width: float,
    ratio: float,
    is_end: bool,
) -> float:
    """Estimate where the level changes from `left` to `right` counts per `width`.

    `width` and `width / ratio` are how far those levels extend on each side.
    """
    if is_end:
        if left + right < _FEWEST_AT_A_SHARP_END:
            return edge
        log_ratio = 0.0
        back, forward = (8 / right, 0.0) if right else (0.0, 8 / left)
    else:
        left, right = left + 0.5, right + 0.5 * ratio
        log_ratio = np.log(left / right)
        # Far enough for the likelihood to have fallen by ten nats.
        fall = 10 + abs(log_ratio)
        back = min(0.45, fall / max(left * log_ratio - left + right, 1e-9))
        forward = min(0.45 / ratio, fall / max(left - right - right * log_ratio, 1e-9))
    low, high = edge - back * width, edge + forward * width
    drift = (left - right) / width

    spacing = (high - low) / _GRID_SIZE
    cumulative = np.empty(_GRID_SIZE)
    origin = tally.below[rank(tally.values, edge)]
    total = 0.0
    for g in range(_GRID_SIZE):
        point = low + (g + 0.5) * spacing
        total += _odds(tally, point, origin, log_ratio, drift * (point - edge))
        cumulative[g] = total
    median = low + (rank(cumulative, total / 2) + 0.5) * spacing

    # Wholes, halves, quarters and eighths of four powers of ten, roundest first.
    decade = np.floor(np.log10(3 * (width + width / ratio)))
    for family in range(16):
        per_unit = 10.0 ** (family // 4 - decade) * (1 << family % 4)
        point = np.rint(median * per_unit) / per_unit + 0.0
        if low <= point <= high:
            odds = _odds(tally, point, origin, log_ratio, drift * (point - edge))
            if _ROUND_PRIOR * odds > total * spacing * per_unit:
                return settle(tally, point)
    return settle(tally, median)


@inlined
def _odds(
    tally: Tally, point: float, origin: float, log_ratio: float, expected: float
) -> float:
    """Return the likelihood of a jump at `point`, over that of the fitted jump."""
    moved = (tally.below[rank(tally.values, point)] - origin) / tally.unit
    return np.exp(min(moved * log_ratio - expected, 50.0))
