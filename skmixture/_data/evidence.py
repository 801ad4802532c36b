"""How much independent evidence a row brings.

A weight says how much a row matters, not how often its words were seen together. So a
row with all its copies and near copies is one document, unless chance would produce
them; and counts that were all multiplied by one number are the counts before. Words
that always come together are in `phrases`.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln

from skmixture._core.jit import kernel
from skmixture._core.threads import ThreadMap, serial_map
from skmixture._data.passes import Block, Blocks
from skmixture._data.rows import first_of_each, row_hashes

_WITNESSES = 20  # values that must be multiples of a unit for it to be no accident
_LIFT = 3.0  # how much likelier a word may be, given the other words of its row
_IMPROBABLE = 1e-4  # copies expected of a row, below which any copy was made
_CHANCE_MARGIN = 100  # on the copies expected, which are only a rough estimate
_N_HASHES, _NEAR = 32, 22  # near copies agree in so many: a Jaccard index of about 0.7
_MULTIPLIERS = np.random.default_rng(0).integers(2**32, size=_N_HASHES, dtype="u4") | 1
_GREATEST_PART = 0.02  # of a corpus: more is no family of copies, and no one's due
_WORTH_THREADS = 15_000  # rows to sort
_FEW = 10  # documents, which are allowed in place of that part


class Census(NamedTuple):
    """The rows with each word, and the range of the values, in distinct rows."""

    rows_with: np.ndarray
    n_rows: int
    n_nonzeros: int
    smallest: float
    largest: float

    @classmethod
    def of(cls, blocks: Blocks) -> Self:
        rows_with, n_rows, n_nonzeros, ends = blocks.total(_census)
        return cls(rows_with, n_rows, n_nonzeros, min(ends), max(ends))

    @property
    def log_rates(self) -> np.ndarray:
        """Of each word in a row, at most, given the row's other words."""
        return np.log(_LIFT * np.maximum(self.rows_with, 1) / self.n_rows)


def _census(block: Block) -> tuple:
    counts = block.counts
    ends = [counts.data.min(), counts.data.max()] if counts.nnz else []
    rows_with = np.bincount(counts.indices, minlength=counts.shape[1])
    return rows_with, counts.shape[0], int(counts.nnz), ends


def find_scale(blocks: Blocks, census: Census) -> float:
    """Return the number by which counts seem to have been multiplied, if over 1.

    Values that are all multiples of the smallest count in that unit. Sparse values
    that are no counts at all, such as tf-idf, are brought down to fractions, each of
    which is one word. Dense ones show no unit, and are left to a fitted dispersion.
    """
    if census.largest <= 1 or census.n_nonzeros - census.n_rows < _WITNESSES:
        return 1.0
    unit = max(census.smallest, 1.0)
    off_unit, fractions, ties, totals = blocks.total(_count_remainders, unit)
    if not off_unit:
        return unit
    density = totals @ census.rows_with / (totals.sum() * census.n_rows)
    # Large counts seldom equal each other, but rounded rates of single words do.
    rounded = unit > 2 and ties > census.n_nonzeros / 3
    return census.largest if density < 0.5 and (fractions or rounded) else 1.0


def _count_remainders(block: Block, unit: float) -> tuple:
    """Count values off the unit, fractions, and equal neighbours; total the words."""
    counts, values = block.counts, block.counts.data
    multiples = values if unit == 1 else values / unit
    off = multiples[multiples != np.rint(multiples)]
    if not (off_unit := np.count_nonzero(abs(off - np.rint(off)) > 1e-3)):
        return 0, 0, 0, np.zeros(counts.shape[1])
    return (
        off_unit,
        np.count_nonzero(values != np.rint(values)),
        np.count_nonzero(values[1:] == values[:-1]),
        np.bincount(counts.indices, values, counts.shape[1]),
    )


class Sketch(NamedTuple):
    """What is needed of some rows to tell their copies, wherever those are.

    `log_chances` is about the log-probability that another document equals the row;
    `signatures` holds a byte of each of its MinHashes (Li and König 2010).
    """

    hashes: np.ndarray
    weights: np.ndarray
    log_chances: np.ndarray
    signatures: np.ndarray

    @classmethod
    def of(cls, block: Block, rates: np.ndarray) -> Self:
        counts, sizes = block.counts, np.diff(block.counts.indptr)
        log_rates, lengths = np.empty(len(sizes)), np.empty(len(sizes))
        signatures = np.empty((len(sizes), _N_HASHES), np.uint8)
        _sketch_rows(
            (counts.indptr, counts.indices, counts.data),
            (rates, _MULTIPLIERS, np.empty_like(_MULTIPLIERS)),
            (log_rates, lengths, signatures),
        )
        # The row's words must all occur, and then share out its length in one way.
        log_chances = np.minimum(log_rates - np.log(_LIFT), 0)
        long = np.flatnonzero(lengths > sizes)
        lengths, sizes = lengths[long], sizes[long]
        log_chances[long] += gammaln(sizes) + gammaln(lengths - sizes + 1)
        log_chances[long] -= gammaln(lengths)
        log_chances = log_chances.astype(np.float32)
        return cls(row_hashes(counts), block.weights, log_chances, signatures)


@kernel
def _sketch_rows(rows: tuple, tables: tuple, out: tuple) -> None:
    """Total each row's log-rates and words, and hash its set of (word, count)."""
    starts, words, values = rows
    rates, multipliers, least = tables
    log_rates, lengths, signatures = out
    for row in range(len(lengths)):
        log_rate = length = 0.0
        for place in range(len(least)):
            least[place] = 0xFFFFFFFF
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            count = np.ceil(values[entry])
            log_rate += rates[np.uint64(words[entry])]
            length += count
            key = (np.uint64(words[entry]) << np.uint64(32)) + np.uint64(count)
            key = (key ^ (key >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            key = (key ^ (key >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
            short = np.uint32(key >> np.uint64(32))
            for place in range(len(least)):
                new = np.uint32(short * multipliers[place])
                least[place] = new if new < least[place] else least[place]
        log_rates[row], lengths[row] = log_rate, length
        for place in range(len(least)):
            signatures[row, place] = np.uint8(least[place] >> 8)


class Account(NamedTuple):
    """For each row, the independent documents in it and its weight among them.

    Of equal rows the first gets all, and of near copies the first gets the `draws`.
    `balanced` weights are in proportion to the user's and have the same total as the
    draws, but are `trimmed` if a document would have over `_GREATEST_PART` of it.
    """

    draws: np.ndarray
    balanced: np.ndarray
    trimmed: bool


def take_account(sketch: Sketch, thread_map: ThreadMap) -> Account:
    """Count the independent documents of rows, of which some may be equal."""
    order = np.argsort(sketch.hashes, kind="stable")
    starts = first_of_each(sketch.hashes[order])
    firsts, weights = order[starts], np.add.reduceat(sketch.weights[order], starts)
    chances = np.exp(sketch.log_chances[firsts].astype(float))
    improbable = np.flatnonzero(chances * len(weights) < _IMPROBABLE)
    draws = _draws_in_copies(weights, chances, weights[improbable])
    signatures = sketch.signatures.take(firsts[improbable], axis=0)
    draws[improbable[_near_copies(signatures, len(draws), thread_map)]] = 0
    trimmed, by_row = _trim(weights, draws), np.zeros((2, len(order)))
    by_row[0, firsts] = draws
    by_row[1, firsts] = trimmed * (draws.sum() / trimmed.sum())
    return Account(by_row[0], by_row[1], trimmed is not weights)


def _draws_in_copies(
    weights: np.ndarray, chances: np.ndarray, witnesses: np.ndarray
) -> np.ndarray:
    """Put a row's copies down to chance if that explains them better than copying.

    The weights of improbable rows, the `witnesses`, show how often and how many times
    rows are copied. A weight under 1 is that part of a document.
    """
    rate = max(np.count_nonzero(witnesses >= 2) / (len(witnesses) + _FEW), _IMPROBABLE)
    fold = np.exp(np.log(witnesses[witnesses > 1]).sum() / (len(witnesses) + _FEW))
    draws, copied = weights.copy(), np.flatnonzero(weights > 1)
    expected, copies = chances[copied] * weights.sum() / fold, weights[copied]
    found = np.clip(np.rint(copies / fold), 1, np.ceil(2 + _CHANCE_MARGIN * expected))
    draws[copied] = np.minimum(copies, np.where(expected > rate, found, 1))
    return draws


def _near_copies(
    signatures: np.ndarray, n_rows: int, thread_map: ThreadMap
) -> np.ndarray:
    """List the rows that are near copies of an earlier one, by banded MinHash."""
    size, bands = len(signatures), signatures.view(np.uint32)
    rows, half = np.arange(size, dtype=np.uint64), np.uint64(32)

    def link(band: int) -> np.ndarray:
        keys = np.sort(bands[:, band].astype(np.uint64) << half | rows)
        places = np.flatnonzero((keys[1:] ^ keys[:-1]) >> half == 0)
        pairs = keys[np.add.outer([0, 1], places)].astype(np.uint32)
        first, second = signatures.take(pairs, axis=0)
        return pairs[:, (first == second).sum(axis=1) >= _NEAR]

    each = thread_map if size > _WORTH_THREADS else serial_map
    linked, ends = np.unique(
        np.hstack(each(link, range(bands.shape[1]))), return_inverse=True
    )
    if not len(linked):
        return linked
    ends = ends.reshape(2, -1)
    links = sparse.coo_array((np.ones(ends.shape[1]), ends), (len(linked),) * 2)
    families = connected_components(links, directed=False)[1]
    # A large family is a kind of document, as lines made from one template are.
    copies = np.bincount(families)[families] <= max(_GREATEST_PART * n_rows, _FEW / 2)
    copies[np.unique(families, return_index=True)[1]] = False
    return linked[copies]


def _trim(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    part, documents = max(_GREATEST_PART, _FEW / draws.sum()), np.maximum(draws, 1)
    while (weights > 1.01 * (most := part * weights.sum() * documents)).any():
        weights = np.minimum(weights, most)
    return weights


def design_effect(weights: np.ndarray, draws: np.ndarray) -> float:
    """Return a weighted mean's variance over what it would be if weights were draws.

    This is Kish's design effect. A near copy, which has no draws, adds its own variance
    and twice as much in covariance with the row that it copies.
    """
    documents = np.where(draws > 0, draws, weights / 3)
    squares = np.divide(weights**2, documents, out=0 * weights, where=weights > 0)
    return float(squares.sum() / weights.sum())
