"""Operations on tidy count rows: sums, choosing columns, and the canonical order."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from skmixture._core.jit import kernel
from skmixture._core.threads import ThreadMap, serial_map
from skmixture._data.runs import as_rows, entries, quick_runs, take_rows, with_values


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
    selves = row_sums(counts, counts.data * np.minimum(counts.data, 1))
    return pairs_of(row_sums(counts), selves)


def pairs_of(lengths: np.ndarray, selves: np.ndarray) -> np.ndarray:
    """Count rows' ordered pairs, given those of a word with itself."""
    pairs = lengths**2 - selves
    return np.where(pairs > 1e-9 * lengths**2, pairs, 0)


def _very_sparse(counts: sparse.csr_array) -> bool:
    """Tell whether to search for each nonzero, sooner than mark every column."""
    return counts.nnz < counts.shape[1] // 500


def used_columns(
    counts: sparse.csr_array, thread_map: ThreadMap = serial_map
) -> np.ndarray:
    """List the columns that hold a count."""
    if _very_sparse(counts):
        return np.unique(counts.indices).astype(np.intp)
    used = np.zeros(counts.shape[1], bool)

    def mark(run: slice) -> None:  # numpy is slow with indices of other types
        used[counts.indices[entries(counts, run)].astype(np.intp)] = True

    thread_map(mark, quick_runs(counts))
    return np.flatnonzero(used)


def keep_columns(counts: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Keep the given columns, which are in rising order."""
    if len(columns) == counts.shape[1]:
        return counts
    if _very_sparse(counts):
        places = np.searchsorted(columns, counts.indices)
        found = (places + 1) * (np.append(columns, -1)[places] == counts.indices)
    else:
        ranks = np.zeros(counts.shape[1], np.int32)
        ranks[columns] = np.arange(1, len(columns) + 1, dtype=np.int32)
        found = ranks.take(counts.indices)
    values, starts = counts.data, counts.indptr
    if not found.all():
        kept = np.flatnonzero(found > 0)
        values, found = values[kept], found[kept]
        starts = np.searchsorted(kept, starts).astype(np.int32)
    return as_rows(values, np.subtract(found, 1, dtype=np.int32), starts, len(columns))


def used_words(counts: sparse.csr_array, vocabulary: np.ndarray) -> np.ndarray:
    """List the positions in a rising `vocabulary` of the columns that hold a count."""
    columns = used_columns(counts)
    places = np.minimum(np.searchsorted(vocabulary, columns), len(vocabulary) - 1)
    return places[vocabulary[places] == columns]


def needed_words(counts: sparse.csr_array, vocabulary: np.ndarray) -> np.ndarray:
    """List the `used_words`, or all where too few are unused to be worth finding."""
    if counts.nnz > 4 * len(vocabulary):
        return np.arange(len(vocabulary))
    return used_words(counts, vocabulary)


def narrow_rows(
    counts: sparse.csr_array, vocabulary: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Keep the columns of the `used_words`, and return those too."""
    words = used_words(counts, vocabulary)
    return keep_columns(counts, vocabulary[words]), words


def as_documents(weights: np.ndarray) -> np.ndarray:
    """Scale up weights that average under 1: a row is still at least one document."""
    if weights.min() >= 1:
        return weights
    return weights / min(1.0, np.sort(weights[weights > 0]).mean())


def round_fractions(counts: sparse.csr_array) -> sparse.csr_array:
    """Round fractions to float32's digits, so that X's dtype does not change a fit."""
    if (whole := counts.data == np.rint(counts.data)).all():
        return counts
    mantissas, exponents = np.frexp(counts.data)
    rounded = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
    return with_values(counts, np.where(whole, counts.data, rounded))


def canonical_rows(
    counts: sparse.csr_array, weights: np.ndarray, thread_map: ThreadMap = serial_map
) -> tuple[sparse.csr_array, np.ndarray]:
    """Merge equal rows into weights, and order them by a hash of their content.

    Empty and weightless rows go. This is what makes a weight equal to repetition,
    and the order of rows irrelevant. Rows of one hash are taken to be equal: among a
    million rows, the odds that any two are not are 1 in 30 million.
    """
    hashes = row_hashes(counts, thread_map)
    rows = np.flatnonzero((counts.indptr[1:] > counts.indptr[:-1]) & (weights > 0))
    hashes, weights = hashes[rows], weights[rows]
    # Sums of fractions depend on their order, so equal rows are sorted by weight.
    whole = (weights == np.rint(weights)).all()
    order = np.argsort(hashes) if whole else np.lexsort((weights, hashes))
    firsts = first_of_each(hashes[order])
    totals = np.add.reduceat(weights[order], firsts)
    return take_rows(counts, rows[order[firsts]], thread_map), totals


def first_of_each(values: np.ndarray) -> np.ndarray:
    """List where each stretch of equal values starts."""
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return np.flatnonzero(is_new)


def row_hashes(
    counts: sparse.csr_array, thread_map: ThreadMap = serial_map
) -> np.ndarray:
    """Digest the content of each row in 64 bits."""
    hashes, bits = np.empty(counts.shape[0], np.uint64), counts.data.view(np.uint64)

    def fill(run: slice) -> None:
        _hash_rows(counts.indptr[run.start :], counts.indices, bits, hashes[run])

    thread_map(fill, quick_runs(counts))
    return hashes


@kernel
def _hash_rows(
    starts: np.ndarray, words: np.ndarray, bits: np.ndarray, hashes: np.ndarray
) -> None:
    """Add up a 64-bit scramble of each (word, count) in a row."""
    for row in range(len(hashes)):
        digest = np.uint64(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = np.uint64(words[entry] + 1) * np.uint64(0x9E3779B97F4A7C15)
            value ^= bits[entry]
            value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            digest += value ^ (value >> np.uint64(31))
        hashes[row] = digest
