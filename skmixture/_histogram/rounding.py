"""The grid that a column was rounded to, where finer values or a conversion hide it."""

from typing import NamedTuple

import numpy as np

from skmixture._histogram.band import band_width
from skmixture._histogram.dispersion import dispersion
from skmixture._histogram.tally import FEW_VALUES, HEAVY, Tally

_FEWEST_HEAPS = 3
_PROMINENT = 2.5  # standard deviations above both neighbours
_NEARLY_ALL = 0.97
_TOLERANCE = 0.02  # of a step, enough for float32
_HALF = 0.501  # so that halves round up, whatever their float noise


class Grid(NamedTuple):
    """Evenly spaced points, each at the centre of its cell."""

    origin: float
    step: float

    def place(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each value's cell, and its distance from the centre in steps."""
        steps = (values - self.origin) / self.step
        cells = np.floor(steps + _HALF)
        return cells, np.abs(steps - cells, out=steps)


def read_rounding(tally: Tally) -> Tally:
    """Round all values as coarsely as a fair sample of them were."""
    if tally.n_effective < tally.values.size + _FEWEST_HEAPS * HEAVY:
        return tally
    pooled = tally = _without_noise(tally)
    # Far outliers may be infinitely many steps away; such a grid passes no test.
    with np.errstate(over="ignore", invalid="ignore"):
        while pooled.values.size > FEW_VALUES:
            counts = np.diff(pooled.below) / pooled.unit
            heavy = np.flatnonzero(counts > HEAVY)
            if not (grid := _heaped_grid(pooled, counts, heavy)):
                return _read_uneven(pooled, counts, heavy)
            heaps = heavy[grid.place(pooled.values[heavy])[1] < _TOLERANCE]
            if counts[heaps].sum() < (1 - _NEARLY_ALL) * pooled.n_effective:
                # So few rounded values must not blur the rest.
                counts[heaps] = np.minimum(counts[heaps], _rivals(counts, heaps))
                return pooled._replace(below=np.append(0, counts.cumsum() * tally.unit))
            pooled = _pool(tally, grid)
    return pooled


def _without_noise(tally: Tally) -> Tally:
    """Tie values that float32 arithmetic set apart, if no gap is of middling size."""
    values = tally.values
    gaps = values[1:] - values[:-1]
    noise = 1e-6 * (values[-1 - values.size // 8] - values[values.size // 8])
    if not 0 < np.sum(gaps < noise) == np.sum(gaps < 30 * noise):
        return tally
    firsts = np.where(np.append(True, gaps >= noise), values, -np.inf)
    return _moved(tally, np.maximum.accumulate(firsts), 0.0)


def _rivals(counts: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return counts.take([indices - 1, indices + 1], mode="clip").max(axis=0)


def _run_starts(cells: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, cells[1:] > cells[:-1]))


def _longest_run(points: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return the longest stretch of points that `links` joins, each to the next."""
    breaks = np.concatenate(([-1], np.flatnonzero(~links), [links.size]))
    longest = (breaks[1:] - breaks[:-1]).argmax()
    return points[breaks[longest] + 1 : breaks[longest + 1] + 1]


def _relative_gaps(points: np.ndarray) -> np.ndarray:
    gaps = points[1:] - points[:-1]
    return gaps / np.sort(gaps)[gaps.size // 2]


def _moved(tally: Tally, points: np.ndarray, step: float) -> Tally:
    """Move each value to its entry in `points`, which never fall."""
    starts = _run_starts(points)
    below = np.append(tally.below[starts], tally.below[-1])
    return Tally(points[starts], below, tally.unit, step)


def _pool(tally: Tally, grid: Grid) -> Tally:
    values, (origin, step) = tally.values, grid
    cells, distances = grid.place(values)
    # Tied finer values may lie half-way between grid points, where no edge should.
    halves = 1 + np.flatnonzero(distances[1:] > 1 - _HALF)
    halves = halves[tally.below[halves + 1] - tally.below[halves] > 1.5 * tally.unit]
    if halves.size:
        origin -= min((values[halves] - values[halves - 1]).min() / 2, step / 20)
        cells, _ = Grid(origin, step).place(values)
    return _moved(tally, origin + step * cells, step)


def _heaped_grid(tally: Tally, counts: np.ndarray, heavy: np.ndarray) -> Grid | None:
    """Find a grid, coarser than the tally's own, that some values were rounded to."""
    if heavy.size < _FEWEST_HEAPS:
        return None
    own, rivals = counts[heavy], _rivals(counts, heavy)
    # Among few finer values, grid points are just large; among many, they stand out.
    for score, least in (own, 0), ((own - rivals) / np.sqrt(rivals + 1), _PROMINENT):
        least = max(least, np.partition(score, -_FEWEST_HEAPS)[-_FEWEST_HEAPS] / 3)
        if (points := tally.values[heavy[score > least]]).size < _FEWEST_HEAPS:
            continue
        even = np.abs(_relative_gaps(points) - 1) < _TOLERANCE
        run = _longest_run(points, even)
        if (
            run.size >= _FEWEST_HEAPS
            and even.mean() > 1 / 3
            and run[1] - run[0] > 1.5 * tally.step
        ):
            grid = Grid(run[run.size // 2], (run[-1] - run[0]) / (run.size - 1))
            if _is_heaped(counts, *grid.place(tally.values)):
                return grid
    return None


def _is_heaped(counts: np.ndarray, cells: np.ndarray, distances: np.ndarray) -> bool:
    """Tell whether the values on a grid look like a rounded sample of the others.

    They must lead their cells, have no shoulders as real peaks do, and be spread
    over the cells as the others are.
    """
    starts, heaps = _run_starts(cells), counts * (distances < _TOLERANCE)
    rest = counts - heaps
    own, others = np.add.reduceat(heaps, starts), np.add.reduceat(rest, starts)
    leads = np.maximum.reduceat(heaps, starts) > np.maximum.reduceat(rest, starts)
    n_own, n_others = own.sum(), others.sum()
    if not n_others or (own + others)[leads].sum() < 0.9 * (n_own + n_others):
        return False
    halves = np.add.reduceat(rest * (distances > 1 - _HALF), starts)
    others_below = others.cumsum()[:-1] + halves[1:] / 2
    apart = np.abs(own.cumsum()[:-1] / n_own - others_below / n_others)
    shoulders = rest.sum(where=distances < 0.25) / n_others - 0.5
    two_sample_band = band_width(1 / (1 / n_own + 1 / n_others), np.inf)
    return apart.max(initial=shoulders) < two_sample_band


def _read_uneven(tally: Tally, counts: np.ndarray, heavy: np.ndarray) -> Tally:
    """Tidy a column that lies on an uneven grid, but for a few strays."""
    values, enough = tally.values, _NEARLY_ALL * tally.n_effective
    if heavy.size <= FEW_VALUES or counts[heavy].sum() < enough:
        return tally
    points = values[heavy]
    # A grid that was rounded again, as minutes are in hours, has gaps of two sizes.
    run = _longest_run(points, np.abs(np.log2(_relative_gaps(points))) < 1.05)
    if np.mean(np.abs(_relative_gaps(run) - 1) < _TOLERANCE) < 0.9:
        grid = _fit_grid(run, points)
        cells, distances = grid.place(values)
        own = np.maximum.reduceat(counts * (distances < 1 / 3), _run_starts(cells))
        if grid.step > 1.05 * tally.step and own.sum() > enough:
            return _pool(tally, grid)
    if heavy.size == values.size or dispersion(tally) < HEAVY:
        return tally
    # Significant digits, say: the strays go to the nearest heavy value.
    nearest = points[(points[:-1] + np.diff(points) / 2).searchsorted(values)]
    inside = (points[0] < values) & (values < points[-1])
    tidy = _moved(tally, np.where(inside, nearest, values), 0.0)
    return tidy if dispersion(tidy) < HEAVY else tally


def _fit_grid(run: np.ndarray, points: np.ndarray) -> Grid:
    """Fit a line to a run, and widen it as fast as it can number further points."""
    numbers = np.arange(run.size) - run.size // 2
    while True:
        centred = numbers - numbers.mean()
        step = (centred * (run - run[0])).sum() / (centred**2).sum()
        grid = Grid(run.mean() - step * numbers.mean(), step)
        wider = points[np.abs(points - grid.origin) < 2 * np.ptp(run)]
        if wider.size <= run.size:
            return grid
        run, (numbers, _) = wider, grid.place(wider)
