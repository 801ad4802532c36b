"""Work on tall tables, by ranges of rows on threads.

Ranges follow from a table's size alone, so sums do not depend on `n_jobs`.
"""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from skmixture._core.threads import ThreadMap

_RANGE_BYTES = 2**18  # at least, in one task
_MAX_RANGES = 16


def ranges(table: np.ndarray) -> list[slice]:
    """Cut the rows of a table into tasks, in a number that cores share evenly."""
    most = max(1, min(table.nbytes // _RANGE_BYTES, len(table), _MAX_RANGES))
    n_tasks = 1 << most.bit_length() >> 1
    cuts = [len(table) * task // n_tasks for task in range(n_tasks + 1)]
    return [slice(*ends) for ends in pairwise(cuts)]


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
