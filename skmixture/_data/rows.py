"""Operations on tidy count rows: sums, choosing columns, and the canonical order."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from skmixture._core.jit import kernel


def row_sums(counts: sparse.csr_array, values: np.ndarray | None = None) -> np.ndarray:
    """Sum each row's counts, or other `values` given for the same nonzeros."""
    sums, values = np.empty(counts.shape[0]), counts.data if values is None else values
    _add_rows(counts.indptr, np.asarray(values, float), sums)
    return sums


@kernel
def _add_rows(starts: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        row_sum = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            row_sum += values[entry]
        sums[row] = row_sum


def log_orderings(counts: sparse.csr_array) -> np.ndarray:
    """Return the logarithm of each row's multinomial coefficient."""
    return gammaln(row_sums(counts) + 1) - row_sums(counts, gammaln(counts.data + 1))


def pair_counts(counts: sparse.csr_array) -> np.ndarray:
    """Count each row's ordered pairs of words: L(L - 1) for whole counts.

    A fractional count x < 1 is one word of size x, which cannot pair with itself.
    """
    lengths = row_sums(counts)
    pairs = lengths**2 - row_sums(counts, counts.data * np.minimum(counts.data, 1))
    return np.where(pairs > 1e-9 * lengths**2, pairs, 0)


def used_columns(counts: sparse.csr_array) -> np.ndarray:
    """List the columns that hold a count."""
    used = np.zeros(counts.shape[1], bool)
    used[counts.indices] = True
    return np.flatnonzero(used)


def keep_columns(counts: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Keep the given columns, which are in rising order."""
    return counts if len(columns) == counts.shape[1] else counts[:, columns]


def narrow_rows(
    counts: sparse.csr_array, vocabulary: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Keep the columns that hold a count and are in a rising `vocabulary`.

    Also returns their positions in it.
    """
    columns = used_columns(counts)
    places = np.minimum(np.searchsorted(vocabulary, columns), len(vocabulary) - 1)
    known = vocabulary[places] == columns
    return keep_columns(counts, columns[known]), places[known]


def as_documents(weights: np.ndarray) -> np.ndarray:
    """Scale up weights that average under 1: a row is still at least one document."""
    return weights / min(1.0, np.sort(weights[weights > 0]).mean())


def round_fractions(counts: sparse.csr_array) -> sparse.csr_array:
    """Round fractions to float32's digits, so that X's dtype does not change a fit."""
    if (whole := counts.data == np.rint(counts.data)).all():
        return counts
    mantissas, exponents = np.frexp(counts.data)
    rounded = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
    values = np.where(whole, counts.data, rounded)
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


def canonical_rows(
    counts: sparse.csr_array, weights: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Merge equal rows into weights, and order them by a hash of their content.

    Empty and weightless rows go. This is what makes a weight equal to repetition,
    and the order of rows irrelevant.
    """
    bits, hashes = counts.data.view(np.uint64), row_hashes(counts)
    # Sums of fractions depend on their order, so equal rows are sorted by weight.
    order = np.lexsort((weights, hashes)) if (weights % 1).any() else np.argsort(hashes)
    order = order[((np.diff(counts.indptr) > 0) & (weights > 0))[order]]
    is_new = np.ones(len(order), bool)
    _mark_repeats(counts.indptr, counts.indices, bits, hashes, order, is_new)
    firsts = np.flatnonzero(is_new)
    return counts[order[firsts]], np.add.reduceat(weights[order], firsts)


def row_hashes(counts: sparse.csr_array) -> np.ndarray:
    """Digest the content of each row in 64 bits."""
    hashes = np.empty(counts.shape[0], np.uint64)
    _hash_rows(counts.indptr, counts.indices, counts.data.view(np.uint64), hashes)
    return hashes


@kernel
def _hash_rows(
    starts: np.ndarray, words: np.ndarray, bits: np.ndarray, hashes: np.ndarray
) -> None:
    """Add up a 64-bit scramble of each (word, count) in a row."""
    for row in range(len(hashes)):
        digest = np.uint64(0)
        for entry in range(starts[row], starts[row + 1]):
            value = np.uint64(words[entry] + 1) * np.uint64(0x9E3779B97F4A7C15)
            value ^= bits[entry]
            value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            digest += value ^ (value >> np.uint64(31))
        hashes[row] = digest


@kernel
def _mark_repeats(
    starts: np.ndarray,
    words: np.ndarray,
    bits: np.ndarray,
    hashes: np.ndarray,
    order: np.ndarray,
    is_new: np.ndarray,
) -> None:
    """Clear `is_new` where a row equals the one before it in `order`."""
    for place in range(1, len(order)):
        row, before = order[place], order[place - 1]
        if hashes[row] != hashes[before]:
            continue
        a, b = starts[row], starts[before]
        while a < starts[row + 1] and b < starts[before + 1]:
            if words[a] != words[b] or bits[a] != bits[b]:
                break
            a, b = a + 1, b + 1
        is_new[place] = a < starts[row + 1] or b < starts[before + 1]
