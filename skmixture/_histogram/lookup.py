"""Looking up rows in fitted histograms, one histogram a column."""

from collections.abc import Sequence

import numpy as np

from skmixture._core.jit import kernel

_BLOCK = 256


def bin_numbers(values: np.ndarray, bin_edges: Sequence[np.ndarray]) -> np.ndarray:
    """Return each value's bin as a float; the end bins take what lies beyond them."""
    codes = np.array(values, dtype=np.float64, order="C")
    _encode(codes, *_end_to_end(bin_edges))
    return codes


@kernel
def _encode(values: np.ndarray, edges: np.ndarray, starts: np.ndarray) -> None:
    """Replace values by their bins. A block bisects in step, so nothing branches."""
    block, found = np.empty(_BLOCK), np.empty(_BLOCK, np.uint64)
    for first in range(0, values.shape[0], _BLOCK):
        n_rows = min(_BLOCK, values.shape[0] - first)
        for j in range(values.shape[1]):
            for i in range(n_rows):
                block[i], found[i] = values[first + i, j], starts[j]
            n_bins = starts[j + 1] - starts[j] - 1
            while n_bins > 1:
                half = np.uint64(n_bins >> 1)
                for i in range(n_rows):
                    found[i] += half * np.uint64(edges[found[i] + half] <= block[i])
                n_bins -= n_bins >> 1
            for i in range(n_rows):
                if not np.isnan(block[i]):
                    values[first + i, j] = np.int64(found[i]) - starts[j]


def look_up(codes: np.ndarray, tables: Sequence[np.ndarray]) -> np.ndarray:
    """Replace each bin number by its entry in its column's table; NaN stays."""
    entries = np.array(codes, dtype=np.float64, order="C")
    i, j = _decode(entries, *_end_to_end(tables))
    if i >= 0:
        raise ValueError(
            f"Column {j} has bin numbers 0 to {tables[j].size - 1}, got {codes[i, j]}."
        )
    return entries


@kernel
def _decode(
    codes: np.ndarray, table: np.ndarray, starts: np.ndarray
) -> tuple[int, int]:
    """Replace codes by entries; return the place of the first bad code, or -1."""
    for i in range(codes.shape[0]):
        for j in range(codes.shape[1]):
            code = codes[i, j]
            if 0 <= code < starts[j + 1] - starts[j] and code == np.rint(code):
                codes[i, j] = table[starts[j] + int(code)]
            elif not np.isnan(code):
                return i, j
    return -1, -1


def _end_to_end(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the arrays joined, and where each starts."""
    return np.concatenate(arrays), np.array([0, *map(len, arrays)]).cumsum()
