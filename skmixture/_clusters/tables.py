"""Kernels on `padded` float32 tables of words x spikes, or on ranges of their words."""

import numpy as np

from skmixture._core.jit import kernel
from skmixture._core.simd import WIDTH, load, log, spread, store, total, widen


@kernel
def add_labelled(
    rows: tuple, chosen: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    """Add each chosen row, by its weight, to the column of its label."""
    starts, words, values, weights = rows
    for row in chosen:
        label, weight = np.uint64(labels[row]), weights[row]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            out[np.uint64(words[entry]), label] += np.float32(weight * values[entry])


@kernel
def gather_columns(
    counts: np.ndarray, columns: np.ndarray, additions: np.ndarray, out: np.ndarray
) -> None:
    """Copy `columns`; then, for each (to, from) of `additions`, add another to one."""
    for word in range(len(counts)):
        for place in range(len(columns)):
            out[word, place] = counts[word, columns[place]]
        for at in range(len(additions)):
            out[word, additions[at, 0]] += counts[word, additions[at, 1]]


@kernel
def add_moments(counts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add Σ n and Σ weight n (n - 1) of each column to a float64 table of two rows."""
    n_words, width = counts.shape
    for word in range(n_words):
        weight = spread(weights[word], out)
        for lane in range(0, width, WIDTH):
            count = widen(load(counts, word * width + lane))
            pairs = weight * count * (count - spread(1, out))
            store(out, lane, load(out, lane) + count)
            store(out, width + lane, load(out, width + lane) + pairs)


@kernel
def fill_logs(
    counts: np.ndarray, smoothing: np.ndarray, inverses: np.ndarray, out: np.ndarray
) -> None:
    """Write the logarithms of the smoothed counts, each times its column's inverse."""
    n_words, width = counts.shape
    for word in range(n_words):
        for lane in range(0, width, WIDTH):
            smoothed = load(counts, word * width + lane) + load(smoothing, lane)
            store(out, word * width + lane, log(smoothed * load(inverses, lane)))


@kernel
def fill_divergences(
    counts: np.ndarray,
    present: np.ndarray,
    inverses: np.ndarray,
    terms_out: np.ndarray,
    totals_out: np.ndarray,
) -> None:
    """Write each word's Σ n log(n inverse) and Σ n, over the columns `present`."""
    n_words, width = counts.shape
    for word in range(n_words):
        mass = terms = spread(0, counts)
        for lane in range(0, width, WIDTH):
            count = load(counts, word * width + lane) * load(present, lane)
            mass += count
            terms += count * log(count * load(inverses, lane) + spread(1e-20, counts))
        terms_out[word], totals_out[word] = total(terms), total(mass) + 1e-20
