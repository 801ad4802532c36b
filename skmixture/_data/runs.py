"""Runs of rows, for work that treats each row by itself.

scipy's routines on sparse matrices release the GIL, so runs can go to threads.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from skmixture._core.threads import ThreadMap, even_tasks

# The nonzeros that are worth a task: to infer from, and only to read or copy.
_INFERRED, _READ = 20_000, 80_000


@lru_cache
def _shell(n_rows: int, n_columns: int) -> sparse.csr_array:
    """Return a matrix without its arrays; making one takes as long as a row's sweep."""
    shell = sparse.csr_array((n_rows, n_columns))
    shell.indptr = shell.indices
    return shell


def as_rows(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, n_columns: int
) -> sparse.csr_array:
    """Wrap arrays as they are; scipy's constructor would read them, and copy views."""
    counts = copy(_shell(len(starts) - 1, n_columns))
    counts.data, counts.indices, counts.indptr = values, columns, starts
    return counts


def with_values(counts: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Return rows with other values at the same nonzeros."""
    counts = copy(counts)
    counts.data = values
    return counts


def row_slices(counts: sparse.csr_array, n_slices: int) -> list[slice]:
    """Cut the rows into at most so many runs of about equal work, and at least one."""
    if min(n_slices, counts.shape[0]) <= 1:
        return [slice(0, counts.shape[0])]
    # A few dozen places to cut a run are as good as all.
    rows = np.arange(0, counts.shape[0], 1 + counts.shape[0] // (64 * n_slices))
    marks = np.arange(n_slices) * ((counts.nnz + counts.shape[0]) / n_slices)
    cuts = rows[np.searchsorted(counts.indptr[rows] + rows, marks, "right") - 1]
    return [
        slice(*ends) for ends in pairwise(sorted({*cuts.tolist(), counts.shape[0]}))
    ]


def _runs(counts: sparse.csr_array, least: int, at_least: int = 1) -> list[slice]:
    """Cut runs of `least` nonzeros or more, in a number that cores share evenly."""
    n_runs = even_tasks((int(counts.nnz) + counts.shape[0]) // least)
    return row_slices(counts, max(n_runs, at_least))


def quick_runs(counts: sparse.csr_array) -> list[slice]:
    """Cut the rows into tasks for work that only reads or copies them."""
    return _runs(counts, _READ)


def entries(counts: sparse.csr_array, rows: slice) -> slice:
    """Return the places of some rows' nonzeros."""
    return slice(counts.indptr[rows.start], counts.indptr[rows.stop])


def slice_rows(counts: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """Return counts[rows], as a view."""
    if rows.stop - rows.start == counts.shape[0]:
        return counts
    starts, places = counts.indptr[rows.start : rows.stop + 1], entries(counts, rows)
    values, columns = counts.data[places], counts.indices[places]
    return as_rows(values, columns, starts - starts[0], counts.shape[1])


def map_rows(
    function: Callable[[sparse.csr_array], np.ndarray],
    counts: sparse.csr_array,
    thread_map: ThreadMap,
    row_width: int = 1,
) -> np.ndarray:
    """Apply a row-wise function to runs of rows on threads, and join the results.

    Runs are short enough that temporaries of `row_width` numbers a row stay small.
    """
    by_memory = max(counts.shape[0] * row_width, counts.nnz) // 2**20
    if len(runs := _runs(counts, _INFERRED, by_memory)) == 1:
        return function(counts)
    like = function(slice_rows(counts, slice(0, 0)))
    out = np.empty((counts.shape[0], *like.shape[1:]), like.dtype)

    def fill(run: slice) -> None:
        out[run] = function(slice_rows(counts, run))

    thread_map(fill, runs)
    return out


def blank_rows(starts: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Allocate tidy rows, whose values and columns are still to be written."""
    values, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    return as_rows(values, columns, starts.astype(np.int32), n_columns)


def _put(rows: sparse.csr_array, out: sparse.csr_array, first_row: int) -> None:
    places = entries(out, slice(first_row, first_row + rows.shape[0]))
    out.data[places], out.indices[places] = rows.data, rows.indices


def take_rows(
    counts: sparse.csr_array, rows: np.ndarray, thread_map: ThreadMap
) -> sparse.csr_array:
    """Return counts[rows], for an array of indices."""
    out = blank_rows(
        np.append(0, np.diff(counts.indptr)[rows].cumsum()), counts.shape[1]
    )
    if len(runs := quick_runs(out)) == 1:
        return counts[rows]
    thread_map(lambda run: _put(counts[rows[run]], out, run.start), runs)
    return out


def stack_rows(
    parts: Sequence[sparse.csr_array], thread_map: ThreadMap
) -> sparse.csr_array:
    """Copy runs of rows into one matrix."""
    sizes = np.concatenate(
        [[0], *(part.indptr[1:] - part.indptr[:-1] for part in parts)]
    )
    out = blank_rows(sizes.cumsum(), parts[0].shape[1])
    firsts = np.cumsum([0] + [part.shape[0] for part in parts])
    thread_map(lambda at: _put(parts[at], out, firsts[at]), range(len(parts)))
    return out
