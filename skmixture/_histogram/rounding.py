"""The grid that a column was rounded to, where finer values or a conversion hide it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skmixture._histogram.band import WIDEST_FOR_TIES, band_width
from skmixture._histogram.dispersion import dispersion
from skmixture._histogram.tally import FEW_VALUES, HEAVY, Tally

_FEWEST_HEAPS = 3
_FEWEST_CONVERTED = 8
_PROMINENT = 2.5  # standard deviations above both neighbours
_TOLERANCE = 0.02  # of a step, enough for float32
_HALF = 0.501  # so that halves round up, whatever their float noise


class Grid(NamedTuple):
    """Evenly spaced points, each at the centre of its cell."""

    origin: float
    step: float

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Number the cell of each value."""
        return np.floor((values - self.origin) / self.step + _HALF)

    def distances(self, values: np.ndarray) -> np.ndarray:
        """Return each value's distance from its grid point, in steps."""
        return np.abs((values - self.origin) / self.step - self.nearest(values))


def read_rounding(tally: Tally) -> Tally:
    """Round all values as coarsely as a fair sample of them were."""
    if tally.n_effective < tally.values.size + _FEWEST_HEAPS * HEAVY:
        return tally
    pooled = tally
    # Far outliers may be infinitely many steps away; such a grid passes no test.
    with np.errstate(over="ignore", invalid="ignore"):
        while pooled.values.size > FEW_VALUES:
            counts = np.diff(pooled.below) / pooled.unit
            if not (grid := _find_grid(pooled, counts)):
                return _without_strays(pooled, counts)
            beside = np.convolve(counts, [0.5, 0, 0.5], "same")
            heaps = counts * (grid.distances(pooled.values) < _TOLERANCE)
            rest = counts - np.maximum(heaps - beside, 0)
            if _nearly_all(rest, counts) and not _one_value_a_cell(
                pooled.values, counts, grid
            ):
                # So few rounded values must not blur the rest.
                return pooled._replace(below=np.append(0, rest.cumsum() * pooled.unit))
            pooled = _pool(tally, grid)
    return pooled


def _nearly_all(part: np.ndarray, counts: np.ndarray) -> bool:
    return part.sum() > (1 - WIDEST_FOR_TIES) * counts.sum()


def _run_starts(cells: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, cells[1:] > cells[:-1]))


def _moved(tally: Tally, points: np.ndarray, step: float) -> Tally:
    """Move each value to its entry in `points`, which never fall."""
    starts = _run_starts(points)
    below = np.append(tally.below[starts], tally.below[-1])
    return Tally(points[starts], below, tally.unit, step)


def _pool(tally: Tally, grid: Grid) -> Tally:
    values = tally.values
    # Tied finer values may lie half-way between grid points, where no edge should.
    halves = np.flatnonzero(grid.distances(values[1:]) > 1 - _HALF)
    halves = halves[np.diff(tally.below)[halves + 1] > 1.5 * tally.unit]
    if halves.size:
        shift = min(np.diff(values)[halves].min() / 2, grid.step / 20)
        grid = Grid(grid.origin - shift, grid.step)
    return _moved(tally, grid.origin + grid.step * grid.nearest(values), grid.step)


def _find_grid(tally: Tally, counts: np.ndarray) -> Grid | None:
    """Find a grid that is coarser than the tally's own."""
    values = tally.values
    for points in _likely_grid_points(values, counts):
        gaps = np.diff(points)
        gap = np.sort(gaps)[gaps.size // 2]
        even = _longest_run(points, np.abs(gaps - gap) < _TOLERANCE * gap)
        if even.size >= _FEWEST_HEAPS and gap > 1.5 * tally.step:
            grid = Grid(even[even.size // 2], np.ptp(even) / (even.size - 1))
            if _is_heaped(values, counts, grid):
                return grid
        # A grid that was rounded again, such as minutes as hours to two decimals.
        run = _longest_run(points, (gaps < 2.05 * gap) & (gap < 2.05 * gaps))
        if run.size >= max(_FEWEST_CONVERTED, 1.5 * even.size):
            grid = _fit_grid(run, points)
            if grid.step > 1.05 * tally.step and _one_value_a_cell(
                values, counts, grid
            ):
                return grid
    return None


def _likely_grid_points(values: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the large values, for few finer ones; then those that stand out."""
    heavy = np.flatnonzero(counts > HEAVY)
    if heavy.size < _FEWEST_HEAPS:
        return
    own = counts[heavy]
    rivals = counts.take([heavy - 1, heavy + 1], mode="clip").max(axis=0)
    for score, least in (own, 0), ((own - rivals) / np.sqrt(rivals + 1), _PROMINENT):
        chosen = heavy[score > max(least, np.sort(score)[-_FEWEST_HEAPS] / 3)]
        if chosen.size >= _FEWEST_HEAPS:
            yield values[chosen]


def _longest_run(points: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return the longest stretch of points that `links` joins, each to the next."""
    breaks = np.concatenate(([-1], np.flatnonzero(~links), [links.size]))
    longest = (breaks[1:] - breaks[:-1]).argmax()
    return points[breaks[longest] + 1 : breaks[longest + 1] + 1]


def _is_heaped(values: np.ndarray, counts: np.ndarray, grid: Grid) -> bool:
    """Tell whether the values on a grid look like a rounded sample of the others.

    They must lead their cells, have no shoulders as real peaks do, and be spread
    over the cells as the others are.
    """
    starts, distances = _run_starts(grid.nearest(values)), grid.distances(values)
    heaps = counts * (distances < _TOLERANCE)
    rest = counts - heaps
    own, others = np.add.reduceat(heaps, starts), np.add.reduceat(rest, starts)
    leads = np.maximum.reduceat(heaps, starts) > np.maximum.reduceat(rest, starts)
    n_own, n_others = own.sum(), others.sum()
    if not n_others or (own + others) @ leads < 0.9 * counts.sum():
        return False
    halves = np.add.reduceat(rest * (distances > 1 - _HALF), starts)
    apart = (
        own.cumsum()[:-1] / n_own - (others.cumsum()[:-1] + halves[1:] / 2) / n_others
    )
    shoulders = rest @ (distances < 0.25) / n_others - 0.5
    band = band_width(1 / (1 / n_own + 1 / n_others), np.inf)
    return np.abs(apart).max(initial=shoulders) < band


def _fit_grid(run: np.ndarray, points: np.ndarray) -> Grid:
    """Fit a line to a run, and widen it as fast as it can number further points."""
    numbers = np.arange(run.size) - run.size // 2
    while True:
        centred = numbers - numbers.mean()
        step = centred @ (run - run[0]) / (centred @ centred)
        grid = Grid(run.mean() - step * numbers.mean(), step)
        wider = points[np.abs(points - grid.origin) < 2 * np.ptp(run)]
        if wider.size <= run.size:
            return grid
        run, numbers = wider, grid.nearest(wider)


def _one_value_a_cell(values: np.ndarray, counts: np.ndarray, grid: Grid) -> bool:
    """Tell whether the values, but for a few strays, each have their own grid point."""
    near = counts * (grid.distances(values) < 1 / 3)
    own = np.maximum.reduceat(near, _run_starts(grid.nearest(values)))
    return _nearly_all(own, counts)


def _without_strays(tally: Tally, counts: np.ndarray) -> Tally:
    """Give a few rare values to the heavy ones around them, if that bares a grid.

    The grid may be uneven, as with significant digits.
    """
    values, is_heavy = tally.values, counts > HEAVY
    if tally.step or is_heavy.all() or not _nearly_all(counts[is_heavy], counts):
        return tally
    points = values[is_heavy]
    nearest = points[(points[:-1] + np.diff(points) / 2).searchsorted(values)]
    inside = (points[0] < values) & (values < points[-1])
    tidy = _moved(tally, np.where(inside, nearest, values), 0.0)
    return tidy if points.size > FEW_VALUES and dispersion(tidy) < HEAVY else tally
