"""Runs of rows, for work that treats each row by itself."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from skmixture._core.threads import ThreadMap

_MIN_NONZEROS = 20_000  # below this a thread costs more than it saves
_MAX_RUNS = 16


def row_slices(counts: sparse.csr_array, n_slices: int) -> list[slice]:
    """Cut the rows into runs of about equal work."""
    if n_slices == 1:
        return [slice(0, counts.shape[0])]
    work = counts.indptr + np.arange(len(counts.indptr))
    cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], n_slices + 1)))
    return [slice(start, stop) for start, stop in pairwise(cuts.tolist())]


def slice_rows(counts: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """Return counts[rows], several times sooner than scipy's general indexing."""
    if rows.stop - rows.start == counts.shape[0]:
        return counts
    starts = counts.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    return sparse.csr_array(
        (counts.data[entries], counts.indices[entries], starts - starts[0]),
        shape=(len(starts) - 1, counts.shape[1]),
    )


def map_rows(
    function: Callable[[sparse.csr_array], np.ndarray],
    counts: sparse.csr_array,
    thread_map: ThreadMap,
    row_width: int = 1,
) -> np.ndarray:
    """Apply a row-wise function to runs of rows on threads, and join the results.

    Runs are short enough that temporaries of `row_width` numbers a row stay small.
    """
    by_work = min(counts.nnz // _MIN_NONZEROS, _MAX_RUNS)
    by_memory = max(counts.shape[0] * row_width // 2**20, counts.nnz // 2**20)
    slices = row_slices(counts, max(1, by_work, by_memory))
    parts = thread_map(lambda rows: function(slice_rows(counts, rows)), slices)
    return np.concatenate(parts)
