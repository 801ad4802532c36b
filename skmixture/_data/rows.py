"""Operations on tidy count rows: merging, choosing columns, thinning, products."""

import numpy as np
from scipy import sparse

from skmixture._jit import kernel
from skmixture._simd import WIDTH, load, padded_zeros, spread, store

_MAX_COPIED = 2**22  # nonzeros in the snapshots of repeated rows
_HYPERGEOMETRIC_LIMIT = 10**9  # numpy's, for each of the two kinds in the urn


def row_sums(counts: sparse.csr_array, values: np.ndarray | None = None) -> np.ndarray:
    """Sum each row's counts, or other `values` given for the same nonzeros."""
    sums = np.zeros(counts.shape[0])
    filled = np.flatnonzero(np.diff(counts.indptr))
    values = counts.data if values is None else values
    sums[filled] = np.add.reduceat(values, counts.indptr[filled])
    return sums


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


def canonical_rows(
    counts: sparse.csr_array, weights: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Merge equal rows into weights, and order them by a hash of their content.

    Empty and weightless rows go. This is what makes a weight equal to repetition,
    and the order of rows irrelevant.
    """
    bits = counts.data.view(np.uint64)
    hashes = np.empty(counts.shape[0], np.uint64)
    _hash_rows(counts.indptr, counts.indices, bits, hashes)
    order = np.argsort(hashes)
    order = order[((np.diff(counts.indptr) > 0) & (weights > 0))[order]]
    is_new = np.ones(len(order), bool)
    _mark_repeats(counts.indptr, counts.indices, bits, hashes, order, is_new)
    firsts = np.flatnonzero(is_new)
    return counts[order[firsts]], np.add.reduceat(weights[order], firsts)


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


def draw_words(
    counts: sparse.csr_array,
    rows: np.ndarray,
    shares: np.ndarray,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Draw a share of the words of each listed row, without replacement.

    A count x is ceil(x) words of equal size, so fractions are never rounded. Each
    row is halved again and again, with its draws dealt between the halves: time
    follows the nonzeros, not the words.
    """
    units = np.ceil(counts.data)
    # Unsigned, so that differences stay exact even if the running sum wraps around.
    before = np.append(np.uint64(0), units.astype(np.uint64).cumsum())
    owner = np.arange(len(rows))
    low, high = counts.indptr[rows].astype(int), counts.indptr[rows + 1].astype(int)
    draws = np.ceil(shares * (before[high] - before[low]) - 0.5).astype(np.int64)
    draws = np.maximum(draws, high > low)
    found = [(owner[:0], low[:0], draws[:0])]
    while len(owner):
        single = (high - low == 1) & (draws > 0)
        found.append((owner[single], low[single], draws[single]))
        wide = (high - low > 1) & (draws > 0)
        owner, low, high, draws = owner[wide], low[wide], high[wide], draws[wide]
        middle = (low + high) // 2
        left = _deal(
            before[middle] - before[low], before[high] - before[middle], draws, rng
        )
        owner, draws = np.tile(owner, 2), np.append(left, draws - left)
        low, high = np.append(low, middle), np.append(middle, high)
    owner, entries, draws = map(np.concatenate, zip(*found, strict=True))
    values = draws * (counts.data[entries] / units[entries])
    places = (owner.astype(np.int32), counts.indices[entries])
    return sparse.csr_array((values, places), shape=(len(rows), counts.shape[1]))


def _deal(
    left: np.ndarray, right: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Count the draws that fall on the left, of an urn with two kinds of word."""
    left, right = left.astype(np.int64), right.astype(np.int64)
    small = np.maximum(left, right) < _HYPERGEOMETRIC_LIMIT
    dealt = np.empty_like(draws)
    dealt[small] = rng.hypergeometric(left[small], right[small], draws[small])
    left, right, draws = left[~small], right[~small], draws[~small]
    replaced = rng.binomial(draws, left / (left + right))
    dealt[~small] = np.clip(replaced, draws - right, left)
    return dealt


def thin(
    counts: sparse.csr_array,
    weights: np.ndarray,
    aperture: int | None,
    rng: np.random.Generator,
) -> tuple[sparse.csr_array, np.ndarray]:
    """Cut canonical rows down to snapshots of at most `aperture` words.

    A row of weight w is w documents, and each gets a snapshot of its own.
    """
    if aperture is None or not (long := (lengths := row_sums(counts)) > aperture).any():
        return counts, weights
    sizes = np.minimum(np.diff(counts.indptr)[long], aperture)
    rate = min(1.0, (_MAX_COPIED + sizes.sum()) / (weights[long] * sizes).sum())
    copies = np.ceil(weights[long] * rate).astype(int)
    rows = np.repeat(np.flatnonzero(long), copies)
    snapshots = draw_words(counts, rows, aperture / lengths[rows], rng)
    excess = np.maximum(row_sums(snapshots) / aperture, 1)  # only of fractional rows
    snapshots.data /= np.repeat(excess, np.diff(snapshots.indptr))
    return canonical_rows(
        sparse.vstack([counts[~long], snapshots], format="csr"),
        np.append(weights[~long], np.repeat(weights[long] / copies, copies)),
    )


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
