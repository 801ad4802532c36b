"""Drawing words from documents, without replacement."""

import numpy as np
from scipy import sparse

from skmixture._data.rows import canonical_rows, row_sums

_MAX_COPIED = 2**22  # nonzeros in the snapshots of repeated rows
_HYPERGEOMETRIC_LIMIT = 10**9  # numpy's, for each of the two kinds in the urn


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


def halve(
    counts: sparse.csr_array, rng: np.random.Generator
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Split each row's words at random into those to show and those to hide."""
    n_rows = counts.shape[0]
    shown = draw_words(counts, np.arange(n_rows), np.full(n_rows, 0.5), rng)
    return shown, counts - shown
