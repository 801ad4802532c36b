"""Leave-one-out EM for topic proportions (CVB0), with no state for each nonzero.

With document counts D, word counts W and topic totals T, a word is assigned by

    g  ∝ (D + α) (W + η) / (T + nη),  and then, with its own share taken out,
    g' ∝ max(D + α - g, α) max(W + η - g, η) / (T + nη).

The first line stands in for the assignment that CVB0 would have stored.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skmixture._core.jit import inlined, kernel
from skmixture._core.simd import (
    WIDTH,
    load,
    log,
    maximum,
    padded,
    padded_zeros,
    prefetch,
    spread,
    store,
    total,
)

_FLOOR = 0.1  # momentum leaves a count at least this share of its new value
_SETTLED = 2e-3  # a change in proportions below this ends a document's sweeps
_TINY = 1e-30


class Tables(NamedTuple):
    """What a sweep needs to know of the topics, in padded float32.

    Attributes
    ----------
    word_topic : ndarray of shape (n_words, width)
        W.
    scale : ndarray of shape (width,)
        1 / (T + nη); zero in the padding.
    alpha : ndarray of shape (width,)
        The Dirichlet prior of a document's proportions.
    eta : float
        The Dirichlet prior of a topic's words.
    own_word, own_document : float
        How many times its own share a word takes out of W, and out of D.
    """

    word_topic: np.ndarray
    scale: np.ndarray
    alpha: np.ndarray
    eta: float
    own_word: float
    own_document: float

    @classmethod
    def fixed(cls, word_topic: np.ndarray, alpha: np.ndarray) -> Self:
        """Describe topics, as columns of probabilities, that X did not help to fit."""
        parts = (word_topic, np.ones(len(alpha)), alpha)
        table, scale, alpha = (padded(part, np.float32) for part in parts)
        return cls(table, scale, alpha, 1e-20, 0.0, 1.0)


class Documents(NamedTuple):
    """Topic counts of each document: the latest, and those pushed on by momentum."""

    latest: np.ndarray
    pushed: np.ndarray

    @classmethod
    def blank(cls, n_rows: int, width: int) -> Self:
        counts = padded_zeros(n_rows, width, np.float32)
        return cls(counts, padded_zeros(n_rows, width, np.float32))


class Evidence(NamedTuple):
    """The assignments of each document's words, summed up.

    Attributes
    ----------
    counts : ndarray of shape (n_rows, width)
        The expected number of words in each topic.
    presence : ndarray of shape (n_rows, width)
        The chance that there is at least one.
    word_terms : ndarray of shape (n_rows,)
        E log p(words | assignments), plus the entropy of the assignments.
    """

    counts: np.ndarray
    presence: np.ndarray
    word_terms: np.ndarray


def _scratch(tables: Tables) -> np.ndarray:
    """Make rows for `WIDTH` assignments, D + α, new counts, normalisers and counts."""
    return padded_zeros(WIDTH + 4, len(tables.alpha), np.float32).ravel()


def sweep(
    counts: sparse.csr_array,
    tables: Tables,
    documents: Documents,
    n_sweeps: int,
    momentum: float,
    weights: np.ndarray | None = None,
    out: np.ndarray | None = None,
) -> float:
    """Update `documents` in place, each by at most `n_sweeps` sweeps.

    With `out`, adds the last sweep's word counts to it, and returns the weighted
    sum over words of the log of the normaliser.
    """
    if weights is None or out is None:
        weights, out = np.zeros(0), tables.word_topic[:0]
    assert documents.latest.shape == (counts.shape[0], len(tables.alpha))
    assert tables.word_topic.shape == (counts.shape[1], len(tables.alpha))
    rows = (counts.indptr, counts.indices, counts.data)
    scratch = _scratch(tables)
    return _sweep_any_width(
        *rows, weights, *tables, *documents, n_sweeps, momentum, out, scratch
    )


def weigh_evidence(
    counts: sparse.csr_array, tables: Tables, documents: Documents
) -> Evidence:
    """Assign the words once more, and sum up the assignments."""
    found, log_absence = Documents.blank(*documents.latest.shape)
    word_terms = np.zeros(counts.shape[0])
    rows = (counts.indptr, counts.indices, counts.data)
    scratch = _scratch(tables)
    _weigh(*rows, *tables, documents.latest, found, log_absence, word_terms, scratch)
    # 1 - Π(1 - g) lies under Σ g, and equals it where float32 cannot resolve it.
    presence = np.where(found < 1e-3, found, np.minimum(-np.expm1(log_absence), found))
    return Evidence(found, presence, word_terms)


@inlined
def _own_in_row(
    starts: np.ndarray, values: np.ndarray, row: int, usual: float
) -> float:
    """Let a lone word take out all of D, which makes its assignment exact."""
    alone = starts[row + 1] - starts[row] == 1 and values[starts[row]] <= 1
    return 1 / _TINY if alone else usual


@inlined
def _assign(
    words: np.ndarray,
    values: np.ndarray,
    first: int,
    size: int,
    word_topic: np.ndarray,
    scale: np.ndarray,
    alpha: np.ndarray,
    eta: float,
    own_word: float,
    own_document: float,
    scratch: np.ndarray,
    width: int,
) -> None:
    """Assign up to `WIDTH` nonzeros of one document, whose D + α is in `scratch`.

    Leaves g' unnormalised in the first rows of `scratch`, and the normalisers in
    theirs. Each stage takes all the nonzeros, so that their latencies overlap.
    """
    document, sums = WIDTH * width, (WIDTH + 2) * width
    prior, zero = spread(eta, scratch), spread(0, scratch)
    for place in range(size):
        word, terms = words[np.uint64(first + place)] * width, zero
        for lane in range(0, width, WIDTH):
            term = (load(word_topic, word + lane) + prior) * load(scale, lane)
            term = term * load(scratch, document + lane)
            store(scratch, place * width + lane, term)
            terms += term
        one_word = min(np.float32(values[np.uint64(first + place)]), np.float32(1))
        scratch[np.uint64(sums + place)] = one_word / total(terms)
    of_word, of_document = spread(own_word, scratch), spread(own_document, scratch)
    for place in range(size):
        word, terms = words[np.uint64(first + place)] * width, zero
        ahead = words[np.uint64(min(first + size + place, len(words) - 1))] * width
        normaliser = spread(scratch[np.uint64(sums + place)], scratch)
        for lane in range(0, width, WIDTH):
            prefetch(word_topic, ahead + lane)
            own = load(scratch, place * width + lane) * normaliser
            in_document = load(scratch, document + lane) - own * of_document
            in_word = load(word_topic, word + lane) - own * of_word
            term = (maximum(in_word, zero) + prior) * load(scale, lane)
            term = term * maximum(in_document, load(alpha, lane))
            store(scratch, place * width + lane, term)
            terms += term
        scratch[np.uint64(sums + place)] = total(terms)


@inlined
def _sweep(
    starts: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    word_topic: np.ndarray,
    scale: np.ndarray,
    alpha: np.ndarray,
    eta: float,
    own_word: float,
    own_document: float,
    latest: np.ndarray,
    pushed: np.ndarray,
    n_sweeps: int,
    momentum: float,
    out: np.ndarray,
    scratch: np.ndarray,
    width: int,
) -> float:
    """Sweep each document in turn; see `sweep`."""
    document, fresh, sums = WIDTH * width, (WIDTH + 1) * width, (WIDTH + 2) * width
    zero, objective = spread(0, scratch), 0.0
    sizes = sums + WIDTH
    store(scratch, sums, spread(1, scratch))
    for row in range(len(starts) - 1):
        here, step = row * width, 0
        of_row = _own_in_row(starts, values, row, own_document)
        while step < n_sweeps:
            adding = step == n_sweeps - 1 and len(out) > 0
            weight = weights[row] if adding else 0.0
            own, logs = own_word * min(weight if adding else 1.0, 1.0), zero
            for lane in range(0, width, WIDTH):
                start = load(pushed, here + lane) + load(alpha, lane)
                store(scratch, document + lane, start)
                store(scratch, fresh + lane, zero)
            first, last = starts[row], starts[row + 1]
            while first < last:
                size = min(WIDTH, last - first)
                store(scratch, sizes, zero)
                for place in range(size):
                    scratch[np.uint64(sizes + place)] = values[np.uint64(first + place)]
                    if adding:
                        for lane in range(0, width, WIDTH):
                            prefetch(
                                out, words[np.uint64(first + place)] * width + lane
                            )
                _assign(
                    words, values, first, size, word_topic, scale, alpha,
                    eta, own, of_row, scratch, width,
                )  # fmt: skip
                for place in range(size):
                    word = words[np.uint64(first + place)] * width
                    share = spread(
                        scratch[np.uint64(sizes + place)]
                        / scratch[np.uint64(sums + place)],
                        scratch,
                    )
                    for lane in range(0, width, WIDTH):
                        term = load(scratch, place * width + lane) * share
                        store(scratch, fresh + lane, load(scratch, fresh + lane) + term)
                        if adding:
                            term = term * spread(weight, scratch)
                            store(out, word + lane, load(out, word + lane) + term)
                if adding:
                    logs += load(scratch, sizes) * log(load(scratch, sums))
                first += size
            objective += weight * total(logs)
            # Within one call, the first sweep has no earlier step to continue.
            push = momentum if n_sweeps == 1 or step > 0 else 0.0
            squares, length = zero, zero
            for lane in range(0, width, WIDTH):
                new = load(scratch, fresh + lane)
                change = new - load(latest, here + lane)
                squares, length = squares + change * change, length + new
                _push(new, latest, pushed, here + lane, push)
            if adding:
                break
            settled = total(squares) <= (_SETTLED * total(length)) ** 2
            if settled and not len(out):
                break
            step = n_sweeps - 1 if settled else step + 1
    return objective


@inlined
def _push(
    new: np.ndarray, latest: np.ndarray, pushed: np.ndarray, place: int, momentum: float
) -> None:
    """Store a vector of new counts, and their extrapolation from the ones before."""
    further = new + spread(momentum, latest) * (new - load(latest, place))
    store(latest, place, new)
    store(pushed, place, maximum(further, new * spread(_FLOOR, latest)))


@kernel
def _sweep_any_width(*arguments: np.ndarray) -> float:
    """Run `_sweep`, unrolled for the common widths."""
    width = arguments[-2].shape[1]
    if width == WIDTH:
        return _sweep(*arguments, np.int64(WIDTH))
    if width == 2 * WIDTH:
        return _sweep(*arguments, np.int64(2 * WIDTH))
    if width == 3 * WIDTH:
        return _sweep(*arguments, np.int64(3 * WIDTH))
    if width == 4 * WIDTH:
        return _sweep(*arguments, np.int64(4 * WIDTH))
    return _sweep(*arguments, width)


@kernel
def push_words(
    new: np.ndarray,
    latest: np.ndarray,
    pushed: np.ndarray,
    momentum: float,
    totals: np.ndarray,
) -> None:
    """Take in a pass's word counts, and total the extrapolated ones by topic."""
    width = new.shape[1]
    totals[:] = 0
    for word in range(len(new)):
        for lane in range(0, width, WIDTH):
            place = word * width + lane
            _push(load(new, place), latest, pushed, place, momentum)
            store(totals, lane, load(totals, lane) + load(pushed, place))


@kernel
def _weigh(
    starts: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    word_topic: np.ndarray,
    scale: np.ndarray,
    alpha: np.ndarray,
    eta: float,
    own_word: float,
    own_document: float,
    latest: np.ndarray,
    found: np.ndarray,
    log_absence: np.ndarray,
    word_terms: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill `found`, `log_absence` and `word_terms`; see `Evidence`."""
    width = len(alpha)
    one, tiny = spread(1, scratch), spread(_TINY, scratch)
    for row in range(len(starts) - 1):
        here = row * width
        of_row = _own_in_row(starts, values, row, own_document)
        for lane in range(0, width, WIDTH):
            start = load(latest, here + lane) + load(alpha, lane)
            store(scratch, WIDTH * width + lane, start)
        for first in range(np.int64(starts[row]), np.int64(starts[row + 1]), WIDTH):
            size = min(WIDTH, starts[row + 1] - first)
            _assign(
                words, values, first, size, word_topic, scale, alpha,
                eta, own_word, of_row, scratch, width,
            )  # fmt: skip
            for place in range(size):
                word, value = words[first + place] * width, values[first + place]
                normaliser = spread(1 / scratch[(WIDTH + 2) * width + place], scratch)
                count, terms = spread(value, scratch), spread(0, scratch)
                one_word = spread(min(value, 1.0), scratch)
                n_words = spread(max(value, 1.0), scratch)
                for lane in range(0, width, WIDTH):
                    share = load(scratch, place * width + lane) * normaliser
                    chance = load(word_topic, word + lane) * load(scale, lane)
                    terms += share * log(maximum(chance, tiny) / maximum(share, tiny))
                    missed = n_words * log(maximum(one - share * one_word, tiny))
                    cell = here + lane
                    store(found, cell, load(found, cell) + count * share)
                    store(log_absence, cell, load(log_absence, cell) + missed)
                word_terms[row] += value * total(terms)
