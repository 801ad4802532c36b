"""What the ties in a column mean: rounding, to one precision or several, or copies."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skmixture._core.jit import kernel
from skmixture._histogram.tally import FEW_VALUES, HEAVY, Tally

_MOST_ATOMS = 10
_FEWEST_TIES = 20
_MOST_PRECISIONS = 4
# Fewer evenly spaced heaps than this are atoms, and no grid, unless they hold
# nearly all the weight.
_FEWEST_HEAPS = 5
_FEWEST_WITH_STRAYS = 3
_NEARLY_ALL = 0.85
_FEWEST_IN_A_WOBBLY_RUN = 8
_VISIBLE_HEAP = 4.0  # observations
_HEAPED_CELLS = 0.75
_HEAP_LEAD = 1.25  # over every other value in its cell
_PROMINENT = 2.5  # standard deviations above both neighbours
_MANY_VALUES = 100_000
_WINDOW = 8192  # heavy values searched for a grid
# A coarse grid that holds less of the weight than this must not blur the rest.
_SLIGHT_SHARE = 0.03
_TOLERANCE = 0.02  # of a step, enough for float32
_HALF = 0.501  # so that halves round up, whatever their float noise


class Grid(NamedTuple):
    """Evenly spaced points, each at the centre of its cell."""

    origin: float
    step: float

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Number the cell of each value."""
        return np.floor((values - self.origin) / self.step + _HALF)

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """Return each value's distance from its grid point, in steps."""
        return (values - self.origin) / self.step - self.nearest(values)


def read_ties(tally: Tally) -> Tally:
    """Return the tally from which to choose edges, free of the marks of rounding."""
    if tally.n_effective >= tally.values.size + _FEWEST_TIES:
        # Far outliers may be infinitely many steps away; such a grid is then refused.
        with np.errstate(over="ignore", invalid="ignore"):
            tally = _on_coarsest_grid(tally)
    values, below, unit, step = tally
    # On a fine grid, a few ties a value come about by chance.
    if (
        values.size <= FEW_VALUES
        or below[-1] <= (3 if step else 1.1) * values.size * unit
    ):
        return tally
    copies = _replication(values, below)
    if copies <= unit:
        return tally
    tidy = _without_strays(tally)
    if tidy is not tally and _replication(tidy.values, tidy.below) == 0:
        return tidy
    return tally._replace(unit=copies)


def _on_coarsest_grid(tally: Tally) -> Tally:
    """Round all values as coarsely as a good part of them were."""
    pooled, coarsest = tally, None
    for _ in range(_MOST_PRECISIONS):
        grid, heaps, excess = _find_grid(pooled)
        if grid is None:
            break
        if heaps.size and excess.sum() < _SLIGHT_SHARE * pooled.n_effective:
            if coarsest is not None:
                break
            lengths = np.diff(heaps, prepend=-1, append=tally.values.size)
            removed = np.repeat(np.append(0.0, excess.cumsum() * tally.unit), lengths)
            return tally._replace(below=np.subtract(tally.below, removed, out=removed))
        pooled, coarsest = _pool(tally, grid), grid
    if coarsest is None:
        return tally
    # Finer values may lie half-way between grid points, where no edge should.
    values = tally.values
    heavy = _heavy_values(tally.below, 1.5 * tally.unit)
    halves = heavy[(np.abs(coarsest.offsets(values[heavy])) > 0.499) & (heavy > 0)]
    if not halves.size:
        return pooled
    shift = min((values[halves] - values[halves - 1]).min() / 2, coarsest.step / 20)
    return _pool(tally, Grid(coarsest.origin - shift, coarsest.step))


def _pool(tally: Tally, grid: Grid) -> Tally:
    starts = _cell_starts(tally.values, grid.origin, grid.step)
    points = grid.origin + grid.step * grid.nearest(tally.values[starts[:-1]])
    distinct = np.append(True, points[1:] > points[:-1])  # far out, floats are coarser
    below = tally.below[starts[np.append(distinct, True)]]
    return Tally(points[distinct], below, tally.unit, grid.step)


@kernel
def _cell_starts(values: np.ndarray, origin: float, step: float) -> np.ndarray:
    """Return the index of the first value in each cell that has any, and the end."""
    starts = np.empty(values.size + 1, np.int64)
    count, end = 0, -np.inf
    for i in range(values.size):
        if values[i] >= end:
            cell = np.floor((values[i] - origin) / step + _HALF)
            end = origin + (cell + 1 - _HALF) * step
            starts[count] = i
            count += 1
    starts[count] = values.size
    return starts[: count + 1]


def _longest_run(links: np.ndarray) -> slice:
    """Return the longest stretch of items that `links` joins, each to the next."""
    breaks = np.concatenate(([-1], np.flatnonzero(~links), [links.size]))
    longest = (breaks[1:] - breaks[:-1]).argmax()
    return slice(breaks[longest] + 1, breaks[longest + 1] + 1)


def _find_grid(tally: Tally) -> tuple[Grid | None, np.ndarray, np.ndarray]:
    """Find a grid coarser than the tally's own; also its heaps, and their excess."""
    values, none = tally.values, np.empty(0, np.int64)
    least = HEAVY * tally.unit
    if values.size > _MANY_VALUES:  # chance ties, as in float32, would hide the heaps
        least = 2 * HEAVY * tally.below[-1] / values.size
    heavy = _heavy_values(tally.below, least)
    if heavy.size < _FEWEST_WITH_STRAYS:
        return None, none, none
    for attempt, members in enumerate(_likely_grid_points(tally, heavy)):
        gaps = np.diff(values[members])
        gap = np.partition(gaps, gaps.size // 2)[gaps.size // 2]
        if not np.isfinite((values[-1] - values[0]) / gap):
            continue
        usual = np.abs(gaps - gap) < _TOLERANCE * gap
        n_usual = np.count_nonzero(usual)
        if 3 * n_usual < gaps.size:
            continue
        if attempt == 0 and gaps.size - n_usual >= 2:
            grid = _wobbly_grid(tally, members, gap)
            if grid is not None:
                return grid, none, none
        if gap > 1.5 * tally.step:
            run = values[members[_longest_run(usual)]]
            grid = Grid(run[run.size // 2], (run[-1] - run[0]) / (run.size - 1))
            heaps, excess = _heaps(tally, heavy, grid)
            if heaps.size:
                return grid, heaps, excess
    return None, none, none


def _likely_grid_points(tally: Tally, heavy: np.ndarray) -> Iterator[np.ndarray]:
    """Propose values that may form a grid, from the middle of a long column."""
    heavy = heavy[max(heavy.size - _WINDOW, 0) // 2 :][:_WINDOW]
    counts = _counts(tally, heavy)
    # Among few finer values, grid points are just large; among many, they stand out.
    yield heavy[counts > np.sort(counts)[-_FEWEST_HEAPS:][0] / 4]
    rivals = np.maximum(_counts(tally, heavy - 1), _counts(tally, heavy + 1))
    prominence = (counts - rivals) / np.sqrt(rivals + 1)
    third = np.partition(prominence, -3)[-3]
    if third > _PROMINENT:
        yield heavy[prominence > max(_PROMINENT, third / 2)]
        if third > 2 * _PROMINENT:
            yield heavy[prominence > _PROMINENT]


@kernel
def _heavy_values(below: np.ndarray, least: float) -> np.ndarray:
    """List the values that weigh more than `least`."""
    heavy = np.empty(below.size, np.int64)
    count = 0
    for i in range(below.size - 1):
        if below[i + 1] - below[i] > least:
            heavy[count] = i
            count += 1
    return heavy[:count]


def _counts(tally: Tally, indices: np.ndarray) -> np.ndarray:
    """Return how often values were seen; 0 for indices beyond the ends."""
    below = tally.below
    return (
        below.take(indices + 1, mode="clip") - below.take(indices, mode="clip")
    ) / tally.unit


def _heaps(
    tally: Tally, heavy: np.ndarray, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values heaped on a grid and their excess counts, if most cells agree.

    Rounding lifts a grid point above level neighbours, in every cell alike. A real
    preference, as for diamonds just over a carat, is lopsided or patchy.
    """
    near = heavy[np.abs(grid.offsets(tally.values[heavy])) < _TOLERANCE]
    near = near[np.argsort(-_counts(tally, near))]
    starts = _cell_starts(tally.values, grid.origin, grid.step)
    cells, heaviest = np.unique(
        starts.searchsorted(near, "right") - 1, return_index=True
    )
    heaps = near[heaviest]
    own = _counts(tally, heaps)
    left, right = _counts(tally, heaps - 1), _counts(tally, heaps + 1)
    left *= heaps > starts[cells]
    right *= heaps + 1 < starts[cells + 1]
    rivals = np.maximum(left, right)
    # A real peak has shoulders, which a heap has not.
    shoulders = (left + right).sum()
    beyond = (_counts(tally, heaps - 2) + _counts(tally, heaps + 2)).sum()
    # In a discrete column, such as ratings with half stars, only strays are pooled.
    lead = 1.0 if tally.values.size > FEW_VALUES else 10.0

    # Cells too thin to show a heap have no vote. Roots keep one atom from deciding.
    totals = np.diff(tally.below[starts]) / tally.unit
    votes = np.sqrt(totals) * (totals * own.sum() > _VISIBLE_HEAP * tally.n_effective)
    slant = np.abs(left - right) * (heaps > 0) * (heaps < tally.values.size - 1)
    others = np.setdiff1d(heavy, heaps, assume_unique=True)
    runner_up = np.zeros(totals.size)
    np.maximum.at(
        runner_up, starts.searchsorted(others, "right") - 1, _counts(tally, others)
    )
    heaped = cells[(own - rivals > slant) & (own > _HEAP_LEAD * runner_up[cells])]
    # One cell may hold an atom, such as an imputed mean; ratios have several.
    beaten = votes[cells[runner_up[cells] > own + 2 * np.sqrt(own)]]
    if beaten.size > 1 and beaten.sum() > 0.1 * votes.sum():
        return heaps[:0], own[:0]
    only_strays = own.sum() > _NEARLY_ALL * tally.n_effective
    n_heaped = np.count_nonzero(votes[heaped])
    votes *= np.diff(starts) > 1  # a lone value says nothing of finer ones
    if (
        n_heaped < (_FEWEST_WITH_STRAYS if only_strays else _FEWEST_HEAPS)
        or shoulders == 0
        or shoulders > 1.2 * beyond + 4 * np.sqrt(shoulders)
        or votes[heaped].sum() < _HEAPED_CELLS * votes.sum()
        or own.sum() < lead * rivals.sum() + 5 * np.sqrt(rivals.sum())
    ):
        return heaps[:0], own[:0]
    level = np.maximum((left + right) / 2, 1)
    return heaps, np.maximum(own - level, 0)


def _wobbly_grid(tally: Tally, members: np.ndarray, gap: float) -> Grid | None:
    """Recover a grid that was rounded again, such as minutes as hours to two decimals.

    Its gaps have two sizes, in so regular a mixture that the points stay near a line.
    """
    values, gaps = tally.values, np.diff(tally.values[members])
    masses = np.diff(tally.below[members[0] : members[-1] + 2])
    own = masses[members - members[0]]
    masses[members - members[0]] = 0
    between = np.maximum.reduceat(masses, members - members[0])[:-1]
    links = (4 * between < np.minimum(own[:-1], own[1:])) & (gaps < 2.05 * gap)
    run = values[members[_longest_run(links & (gap < 2.05 * gaps))]]
    if run.size < _FEWEST_IN_A_WOBBLY_RUN:
        return None
    gaps = np.diff(run)
    wobble = np.ptp(gaps)
    wide, narrow = (
        np.abs(gaps - size) < 0.1 * wobble for size in (gaps.max(), gaps.min())
    )
    if wobble < _TOLERANCE * gap or min(wide.sum(), narrow.sum()) < 2:
        return None
    grid = _fit_line(np.arange(run.size) - run.size // 2, run)
    if (
        not (wide | narrow).all()
        or np.ptp(grid.offsets(run)) * grid.step > 1.2 * wobble
    ):
        return None

    # Widen the fit by stages, so that the step is sharp enough to count the next cells.
    points = values[_heavy_values(tally.below, max(own.min() * 0.999, tally.unit))]
    reach = run[-1] - run[0]
    for _ in range(12):
        inside = points[np.abs(points - grid.origin) < reach]
        grid, reach = _fit_line(grid.nearest(inside), inside), 2 * reach
        if inside.size == points.size:
            break
    shared = np.count_nonzero(np.diff(grid.nearest(points)) == 0)
    return grid if shared <= 0.02 * points.size and grid.step > tally.step else None


def _fit_line(numbers: np.ndarray, points: np.ndarray) -> Grid:
    centred = numbers - numbers.mean()
    step = centred @ (points - points[0]) / (centred @ centred)
    return Grid(points.mean() - step * numbers.mean(), step)


def _without_strays(tally: Tally) -> Tally:
    """Give rare values to the far heavier ones around them, as on an uneven grid."""
    values, below = tally.values, tally.below
    heavy = _heavy_values(below, HEAVY * tally.unit)
    if not _FEWEST_HEAPS <= heavy.size < values.size:
        return tally
    own = below[heavy + 1] - below[heavy]
    if 2 * own.sum() < below[-1]:
        return tally
    between = below[heavy[1:]] - below[heavy[:-1] + 1]
    swallowed = 2 * between < np.minimum(own[:-1], own[1:])
    kept = np.ones(values.size, dtype=bool)
    kept[heavy[0] : heavy[-1]] = np.repeat(~swallowed, np.diff(heavy))
    kept[heavy] = True
    points = values[kept]
    starts = values.searchsorted(points[:-1] + np.diff(points) / 2, side="right")
    starts = np.minimum(starts, np.flatnonzero(kept)[1:])
    below = np.concatenate(([0.0], below[starts], below[-1:]))
    return tally._replace(values=points, below=below)


@kernel
def _replication(values: np.ndarray, below: np.ndarray) -> float:
    """Measure the weight of one independent observation.

    On a grid, ties come from rounding and each one counts. Off a grid they are
    copies (weights, resampling, joins), which say nothing new about the shape. A few
    values far heavier than the rest are atoms, and have no say.
    """
    heaviest = np.zeros(_MOST_ATOMS + 1)  # rising
    for i in range(values.size):
        mass = below[i + 1] - below[i]
        if mass > heaviest[0]:
            slot = 0
            while slot < _MOST_ATOMS and mass > heaviest[slot + 1]:
                heaviest[slot] = heaviest[slot + 1]
                slot += 1
            heaviest[slot] = mass

    atom = 4 * heaviest[0]
    total = on_grid = squares = cubes = 0.0
    inner, left, right = values[1:-1], values[:-2], values[2:]
    start, stop = below[1:-2], below[2:-1]
    for i in range(inner.size):
        mass = stop[i] - start[i]
        mass *= mass <= atom
        before, after = inner[i] - left[i], right[i] - inner[i]
        on_grid += mass * (max(before, after) < 1.5 * min(before, after))
        total += mass
        squares += mass * mass
        cubes += mass * mass * mass
    # This ratio is above Kish's, so that one heavy copy does not look like a peak.
    return 0.0 if on_grid >= 0.6 * total else cubes / squares
