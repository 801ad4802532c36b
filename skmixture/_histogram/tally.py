"""A sorted column, and the places where it may be cut.

Each distinct value owns a small interval around it, so that no bin is narrower than
the data's resolution. A *cut* is an integer that names an end of such an interval:
``2 * i`` lies just below value ``i`` and ``2 * i + 1`` just above it.
"""

from typing import NamedTuple

import numpy as np

from skmixture._core.jit import inlined, kernel
from skmixture._data.validate import MAX_COUNT

# Within these limits, widths, densities and moments all fit in a float.
_LARGEST = 1e280
_SMALLEST = 1e-280
# Rounding noise, as a share of a value's size, of the column's spread, and at most
# of its range.
_FLOAT_NOISE = 16 * float(np.finfo(float).eps)
_SPREAD_NOISE = 1e-11
_MOST_NOISE = 1e-10
_AROUND_ZERO = np.array([-1e-6, -1e-13, 1e-13, 1e-6])
# This many observations of one value are not a coincidence.
HEAVY = 3.5
# A column with so few distinct values is discrete, however they are spaced.
FEW_VALUES = 24
# A grid with more steps than this between neighbours is as good as none.
_FINEST_GRID = 1000
# The sample size that a table of fractional frequencies is taken to stand for.
_TABLE_SIZE = 1e5


class Tally(NamedTuple):
    """The distinct values of a column, with their weights."""

    values: np.ndarray
    below: np.ndarray  # weight below each value, and last the total
    unit: float  # the weight of one independent observation
    step: float  # the spacing of rounded data, or 0

    @property
    def n_effective(self) -> float:
        return float(self.below[-1] / self.unit)


def make_tally(column: np.ndarray, weights: np.ndarray | None = None) -> Tally:
    """Sort and count a column, leaving out NaN and zero weights."""
    if weights is None:
        values = np.sort(column).astype(np.float64, copy=False)
    else:
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(column[rows])]
        values = column[rows].astype(np.float64, copy=False)
        weights = weights[rows]
    if values.size and np.isnan(values[-1]):
        values = values[: values.searchsorted(np.nan)]
    _check_range(values)
    _merge_zeros(values)

    n_rows, unit, are_counts = values.size, 1.0, True
    if weights is None:
        below = np.arange(n_rows + 1.0)
    else:
        weights = weights[:n_rows]
        are_counts = weights.max() <= MAX_COUNT and (weights == np.rint(weights)).all()
        if not are_counts:  # so their scale means nothing
            weights = weights / weights.max()
            squares = np.square(weights)
            unit = float((squares * weights).sum() / squares.sum())
        below = np.concatenate(([0.0], np.cumsum(weights)))

    size = _merge_ties(values, below)
    values, below = values[:size], below[: size + 1]
    step = _grid_step(values)
    fills_grid = values[-1] - values[0] < (size - 0.5) * step
    if not are_counts and size == n_rows and (fills_grid or size > FEW_VALUES):
        # One row a value: a table of frequencies, unless the values prove irregular.
        unit = min(unit, float(below[-1]) / _TABLE_SIZE)
    return Tally(values, below, unit, step)


def _check_range(values: np.ndarray) -> None:
    if not values.size:
        raise ValueError(
            "There is no value to bin: the data are empty, all NaN or of zero weight."
        )
    for value in (values[0], values[-1]):
        if abs(value) > _LARGEST:
            raise ValueError(
                f"Cannot bin {value:g}: infinity and values beyond {_LARGEST:g} in "
                "size are not supported. Replace them with NaN to leave them out."
            )


def _merge_zeros(values: np.ndarray) -> None:
    """Tie, in place, what cancellation left of zeros, such as 0.1 + 0.2 - 0.3."""
    scale = max(-values[values.size // 8], values[-1 - values.size // 8])
    if scale > 0:
        far_low, low, high, far_high = values.searchsorted(scale * _AROUND_ZERO)
        # Data that really span so many decades have values in between.
        if high - low > 1 and far_low == low and far_high == high:
            inside = low and high < values.size  # otherwise, the range must stay
            values[low:high] = 0.0 if inside else values[-1 if low else 0]


@kernel
def _merge_ties(values: np.ndarray, below: np.ndarray) -> int:
    """Merge, in place, values that differ by rounding noise; return how many stay."""
    n = values.size
    largest = values[n - 1]
    spread = values[n - 1 - n // 4] - values[n // 4]
    # Far from zero, the last digits may be all that a column has.
    extent = largest - values[0]
    constant = extent <= _FLOAT_NOISE * abs(largest)
    most = np.inf if constant else _MOST_NOISE * extent
    size = 1
    last = values[0]
    for i in range(1, n):
        value = values[i]
        scale = abs(value)
        noise = _FLOAT_NOISE * scale + _SPREAD_NOISE * min(scale, spread)
        if value - last > min(noise, most) + _SMALLEST:
            values[size] = last = value
            below[size] = below[i]
            size += 1
    values[size - 1] = largest
    below[size] = below[n]
    return size


@kernel
def _grid_step(values: np.ndarray) -> float:
    """Return the least gap if all gaps are multiples of it, or else 0."""
    lower, upper = values[:-1], values[1:]
    middle = lower.size // 2
    step = np.inf
    for i in range(lower.size):
        if upper[i] - lower[i] < step:
            step = upper[i] - lower[i]
            if _FINEST_GRID * step < upper[middle] - lower[middle]:
                return 0.0
    n_off = 0  # counted, since a loop with no exit is vectorised
    for i in range(lower.size):
        n_steps = (upper[i] - lower[i]) / step
        # The allowance grows with the gap, since the step itself is rounded.
        n_off += abs(n_steps - np.rint(n_steps)) > 0.02 + 1e-4 * n_steps
    return step if lower.size and not n_off else 0.0


@inlined
def rank(values: np.ndarray, point: float) -> int:
    """Count the values below a point."""
    low, size = 0, values.size
    while size > 1:
        half = size >> 1
        low += half * (values[low + half - 1] < point)
        size -= half
    return low + (values[low] < point)


@inlined
def is_heavy(tally: Tally, i: int) -> bool:
    """Tell whether there is a value number i, and it was seen many times."""
    if i < 0 or i >= tally.values.size:
        return False
    return tally.below[i + 1] - tally.below[i] > HEAVY * tally.unit


@inlined
def _continues_grid(tally: Tally, i: int, side: int, gap: float) -> bool:
    """Tell whether value i and the next on that side are heavy, and `gap` apart."""
    if not (is_heavy(tally, i) and is_heavy(tally, i + side)):
        return False
    return abs(abs(tally.values[i + side] - tally.values[i]) - gap) < 0.1 * gap


@inlined
def position(tally: Tally, cut: int) -> float:
    """Place a cut on the axis."""
    values, step = tally.values, tally.step
    i, last = cut >> 1, values.size - 1
    side = 2 * (cut & 1) - 1
    if last == 0:
        return values[0] + side * max(0.5, _SPREAD_NOISE * abs(values[0]))

    left = values[i] - values[i - 1] if i > 0 else np.inf
    right = values[i + 1] - values[i] if i < last else np.inf
    width = min(left, right)
    outermost = i + side < 0 or i + side > last
    heavy = is_heavy(tally, i)
    discrete = heavy and last < FEW_VALUES
    gap = right if side > 0 else left
    if step > 0 and (outermost or discrete):
        width = step
    elif heavy and not discrete and _continues_grid(tally, i + side, side, gap):
        width = gap  # where the grid coarsens, as with significant digits
    elif heavy:
        # An atom far from the rest is as narrow as the nearest of them.
        beyond_left = values[i - 1] - values[i - 2] if i > 1 else 0.0
        beyond_right = values[i + 2] - values[i + 1] if i < last - 1 else 0.0
        if 0 < 4 * max(beyond_left, beyond_right) < width:
            width = max(beyond_left, beyond_right)
    elif outermost:
        return values[i]

    if outermost:
        width = max(width, _FLOAT_NOISE * abs(values[i]))
    if gap < 1.8 * width:
        # Both neighbours must compute the very same edge, or a sliver opens.
        i, side, width = min(i, i + side), 1, gap
    if 0 < step < width:  # an odd number of steps ends between grid points
        width = (2 * np.ceil(width / step / 2 - 0.1) - 1) * step
    return values[i] + side * width / 2


@kernel
def locate(tally: Tally, cuts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the distinct cuts, their edges and the effective count below each."""
    kept = np.empty(cuts.size, np.int64)
    edges, below = np.empty(cuts.size), np.empty(cuts.size)
    size = 0
    for cut in cuts:
        edge = position(tally, cut)
        if size == 0 or edge > edges[size - 1]:
            kept[size], edges[size] = cut, edge
            size += 1
        below[size - 1] = tally.below[(cut + 1) >> 1] / tally.unit
    return kept[:size], edges[:size], below[:size]


@kernel
def settle(tally: Tally, edge: float) -> float:
    """Move an edge out of the interval that a rounded or tied value stands for."""
    values, step = tally.values, tally.step
    i = rank(values, edge)
    if is_heavy(tally, i - 1):
        edge = max(edge, position(tally, 2 * i - 1))
    if is_heavy(tally, i) or values[min(i, values.size - 1)] == edge:
        edge = min(edge, position(tally, 2 * i))
    if step == 0:
        return edge
    origin = values[max(i - 1, 0)]
    n_steps = np.ceil((edge - origin) / step - 1e-3)
    return origin + ((max(n_steps, 1.0) if i else n_steps) - 0.5) * step


def bin_masses(tally: Tally, edges: np.ndarray) -> np.ndarray:
    """Return the share of the weight in each bin; the last holds its upper edge."""
    below = tally.below[tally.values.searchsorted(edges)]
    below[-1] = tally.below[-1]
    return (below[1:] - below[:-1]) / below[-1]
