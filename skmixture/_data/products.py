"""Products of count rows with dense tables."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skmixture._core.jit import kernel
from skmixture._core.simd import WIDTH, load, padded_zeros, spread, store
from skmixture._core.tall import fill_by_ranges
from skmixture._core.threads import ThreadMap
from skmixture._data.rows import row_sums


def log_likelihoods(
    counts: sparse.csr_array, proportions: np.ndarray, word_topic: np.ndarray
) -> np.ndarray:
    """Return the log-probability of each row's words under its own mix of topics."""
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    word_topic, chances = np.ascontiguousarray(word_topic), np.empty(counts.nnz)
    step = 2**18 // word_topic.shape[1] + 1
    for start in range(0, counts.nnz, step):
        part = slice(start, start + step)
        factors = (proportions[rows[part]], word_topic[counts.indices[part]])
        chances[part] = np.einsum("ij,ij->i", *factors)
    return row_sums(counts, counts.data * np.log(chances))


def word_table(
    function: Callable[[np.ndarray], np.ndarray],
    words: np.ndarray,
    n_columns: int,
    thread_map: ThreadMap,
) -> np.ndarray:
    """Return `function(words)`, which has a row for each, by ranges on threads."""
    table = np.empty((len(words), n_columns))
    return fill_by_ranges(lambda some: function(words[some]), table, thread_map)


def project(counts: sparse.csr_array, table: np.ndarray) -> np.ndarray:
    """Return counts @ table for a `padded` table of words, in its precision."""
    product = padded_zeros(counts.shape[0], table.shape[1], table.dtype)
    _multiply(counts.indptr, counts.indices, counts.data, table, product, False)
    return product


def add_to_words(counts: sparse.csr_array, table: np.ndarray, out: np.ndarray) -> None:
    """Add counts.T @ table to `out`, for `padded` tables of rows and of words."""
    _multiply(counts.indptr, counts.indices, counts.data, table, out, True)


@kernel
def _multiply(
    starts: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
    transposed: bool,
) -> None:
    """Add the product of a CSR matrix, or its transpose, and `table` to `out`."""
    width = table.shape[1]
    for row in range(len(starts) - 1):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = spread(values[entry], table)
            source, target = words[entry] * width, row * width
            if transposed:
                source, target = target, source
            for lane in range(0, width, WIDTH):
                term = value * load(table, source + lane)
                store(out, target + lane, load(out, target + lane) + term)
