"""Looking up rows in fitted histograms, one histogram a column."""

import numpy as np

from skmixture._jit import kernel

_BLOCK = 256


def bin_numbers(values: np.ndarray, bin_edges: list[np.ndarray]) -> np.ndarray:
    """Return each value's bin as a float; the end bins take what lies beyond them."""
    codes = np.array(values, dtype=np.float64, order="C")
    starts = np.array([0, *map(len, bin_edges)]).cumsum()
    _encode(codes, np.concatenate(bin_edges), starts)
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


def flat_index(codes: np.ndarray, n_bins: np.ndarray) -> np.ndarray:
    """Index the bins of all columns, laid end to end; NaN gets its column's first."""
    return np.fmax(codes, 0).astype(np.intp) + (n_bins.cumsum() - n_bins)


def log_density(
    values: np.ndarray,
    bin_edges: list[np.ndarray],
    densities: list[np.ndarray],
    background: np.ndarray,
) -> np.ndarray:
    """Score rows under each column's histogram mixed with a Cauchy density."""
    low, high = np.array([(edges[0], edges[-1]) for edges in bin_edges]).T
    n_bins = np.array([*map(len, densities)])
    index = flat_index(bin_numbers(values, bin_edges), n_bins)
    scale = (high - low) / 2
    with np.errstate(over="ignore"):  # the cap keeps the score finite at any distance
        distance = np.minimum(np.abs(values - (low + scale)) / scale, 1e100)
    cauchy = background / np.pi / (1 + distance**2)
    inside = (values >= low) & (values <= high)
    own = np.concatenate(densities)[index] * inside * (1 - background)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.logaddexp(np.log(own), np.log(cauchy) - np.log(scale))
    return np.nansum(scores, axis=1)
