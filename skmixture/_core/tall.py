"""Work on tall tables, by ranges of rows on threads.

Ranges follow from a table's size alone, so sums do not depend on `n_jobs`.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from skmixture._core.threads import ThreadMap, even_tasks

_RANGE_BYTES = 2**18  # at least, in one task


def ranges(table: np.ndarray, n_tables: int = 1) -> Sequence[slice]:
    """Cut the rows of a table into tasks, each of which reads `n_tables` like it."""
    most = min(n_tables * table.nbytes // _RANGE_BYTES, len(table))
    return _cut(len(table), even_tasks(most))


@lru_cache
def _cut(n_rows: int, n_tasks: int) -> tuple[slice, ...]:
    cuts = [n_rows * task // n_tasks for task in range(n_tasks + 1)]
    return tuple(slice(*ends) for ends in pairwise(cuts))


def total_by_ranges(
    function: Callable[[slice], Any], table: np.ndarray, thread_map: ThreadMap
) -> Any:
    """Add up `function(rows)` over the ranges of a table."""
    return reduce(add, thread_map(function, ranges(table)))


def fill_by_ranges(
    function: Callable[[slice], Any], out: np.ndarray, thread_map: ThreadMap
) -> np.ndarray:
    """Set `out[rows] = function(rows)` for each range of `out`, and return it."""

    def fill(rows: slice) -> None:
        out[rows] = function(rows)

    thread_map(fill, ranges(out))
    return out


def times(table: np.ndarray, matrix: np.ndarray, thread_map: ThreadMap) -> np.ndarray:
    """Return `table @ matrix`, in the precision of the table."""
    matrix = matrix.astype(table.dtype, order="C")
    out = np.empty((len(table), matrix.shape[1]), table.dtype)
    thread_map(lambda rows: np.matmul(table[rows], matrix, out[rows]), ranges(table))
    return out
