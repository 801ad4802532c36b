"""Leave-one-out EM for topic proportions (CVB0), with no state for each nonzero.

With document counts D, word counts W and topic totals T, a word is assigned by

    g  ∝ (D + α) (W + η) / (T + nη),  and then, with its own part taken out,
    g' ∝ max(D + α - χg, α) max(W + η - g, η) / (T + nη).

The first line stands in for the responsibilities that CVB0 would have stored.

A word also raised D through the other words, which followed it. That echo makes
χ = D / (α + Σ g²) to first order, where this exceeds 1 (the reaction term of Thouless,
Anderson and Palmer). Without it, traces of a topic vouch for each other in documents
that lack it, and rare topics come out several times too large.
"""

from typing import NamedTuple, Self

import numpy as np

from skmixture._core.jit import inlined, kernel
from skmixture._core.simd import (
    WIDTH,
    load,
    log,
    maximum,
    minimum,
    padded,
    padded_zeros,
    prefetch,
    spread,
    store,
    total,
)
from skmixture._mixing.kernel import Rows, Words

_FLOOR = 0.1  # momentum leaves a count at least this fraction of its new value
_TINY = 1e-30
_SETTLED = 2e-3  # a change in proportions
# Σ g² is not stored, but taken as D² (_SHARED / nonzeros + _LEAST_PURITY).
_SHARED, _LEAST_PURITY = 4.0, 0.05
MAX_ECHO = 5.0  # the first order holds no further


class Documents(NamedTuple):
    """Each row's topic counts, their extrapolation by momentum, and its α.

    `alphas` may have one row, which all share.
    """

    latest: np.ndarray
    ahead: np.ndarray
    alphas: np.ndarray

    @classmethod
    def blank(cls, n_rows: int, alpha: np.ndarray) -> Self:
        latest, ahead = (padded_zeros(n_rows, len(alpha), np.float32) for _ in range(2))
        return cls(latest, ahead, as_table(alpha[None]))


class Sweeps(NamedTuple):
    """A row gets `most` sweeps, or until fewer than `settled` of its words move.

    χ is at most `echo`.
    """

    most: int
    momentum: float
    echo: float = 1.0
    settled: float = 0.0


def as_table(values: np.ndarray) -> np.ndarray:
    """Copy a matrix with a column for each topic into the form that kernels take."""
    return padded(values, np.float32)


def sweep(
    rows: Rows,
    words: Words,
    documents: Documents,
    sweeps: Sweeps,
    out: np.ndarray | None = None,
) -> float:
    """Update `documents` in place.

    With `out`, adds the last sweep's weighted word counts to it, and returns the
    weighted log-likelihood of the words, each given the others.
    """
    width = len(words.scale)
    assert documents.latest.shape == (len(rows.starts) - 1, width)
    # Rows for `WIDTH` assignments, D + α, new counts, normalisers, values and χ.
    scratch = padded_zeros(WIDTH + 5, width, np.float32).ravel()
    out = words.counts[:0] if out is None else out
    return _sweep_any_width(rows, words, documents, sweeps, out, scratch)


@inlined
def _assign(
    rows: Rows,
    span: tuple[int, int],
    words: Words,
    alpha: tuple[np.ndarray, int],
    own: float,
    scratch: np.ndarray,
    width: int,
) -> None:
    """Assign up to `WIDTH` nonzeros of one document, whose D + α is in `scratch`.

    Leaves g' unnormalised in the first rows of `scratch`, and the normalisers in
    theirs. Each stage takes all the nonzeros, so that their latencies overlap.
    """
    (first, size), (alphas, at), columns = span, alpha, rows.words
    word_topic, scale = words.counts, words.scale
    document, sums = WIDTH * width, (WIDTH + 2) * width
    prior, zero = spread(words.prior, scratch), spread(0, scratch)
    for place in range(size):
        word, terms = columns[np.uint64(first + place)] * width, zero
        for lane in range(0, width, WIDTH):
            term = (load(word_topic, word + lane) + prior) * load(scale, lane)
            term = term * load(scratch, document + lane)
            store(scratch, place * width + lane, term)
            terms += term
        one_word = min(scratch[np.uint64(sums + WIDTH + place)], np.float32(1))
        scratch[np.uint64(sums + place)] = one_word / total(terms)
    of_word, echoes = spread(own, scratch), (WIDTH + 4) * width
    for place in range(size):
        word, terms = columns[np.uint64(first + place)] * width, zero
        later = columns[np.uint64(min(first + size + place, len(columns) - 1))] * width
        normaliser = spread(scratch[np.uint64(sums + place)], scratch)
        for lane in range(0, width, WIDTH):
            prefetch(word_topic, later + lane)
            part = load(scratch, place * width + lane) * normaliser
            echo = part * load(scratch, echoes + lane)
            in_document = load(scratch, document + lane) - echo
            in_word = load(word_topic, word + lane) - part * of_word
            term = (maximum(in_word, zero) + prior) * load(scale, lane)
            term = term * maximum(in_document, load(alphas, at + lane))
            store(scratch, place * width + lane, term)
            terms += term
        scratch[np.uint64(sums + place)] = total(terms)


@inlined
def _sweep(
    rows: Rows,
    words: Words,
    documents: Documents,
    sweeps: Sweeps,
    out: np.ndarray,
    scratch: np.ndarray,
    width: int,
) -> float:
    """Sweep each document in turn; see `sweep`."""
    (starts, columns, values, weights), (latest, ahead, alphas) = rows, documents
    document, fresh, sums = WIDTH * width, (WIDTH + 1) * width, (WIDTH + 2) * width
    zero, objective, sizes = spread(0, scratch), 0.0, sums + WIDTH
    store(scratch, sums, spread(1, scratch))
    for row in range(len(starts) - 1):
        here, at, step = row * width, min(row, len(alphas) - 1) * width, 0
        # A lone word takes out all of D, which makes its assignment exact.
        alone = starts[row + 1] - starts[row] == 1 and values[starts[row]] <= 1
        least, most = (
            spread(1 / _TINY if alone else 1.0, scratch),
            spread(sweeps.echo, scratch),
        )
        purity = spread(
            _SHARED / max(starts[row + 1] - starts[row], 1) + _LEAST_PURITY, scratch
        )
        while step < sweeps.most:
            adding = step == sweeps.most - 1 and len(out) > 0
            weight = weights[row] if adding else 0.0
            own = words.own * min(weight if adding else 1.0, 1.0)
            logs, mass = zero, zero
            for lane in range(0, width, WIDTH):
                alpha, count = load(alphas, at + lane), load(ahead, here + lane)
                echo = count / (alpha + count * count * purity + spread(_TINY, scratch))
                store(
                    scratch,
                    (WIDTH + 4) * width + lane,
                    maximum(minimum(echo, most), least),
                )
                store(scratch, document + lane, count + alpha)
                store(scratch, fresh + lane, zero)
                mass += alpha
            first, last = starts[row], starts[row + 1]
            while first < last:
                size = min(WIDTH, last - first)
                store(scratch, sizes, zero)
                for place in range(size):
                    scratch[np.uint64(sizes + place)] = values[np.uint64(first + place)]
                    if adding:
                        word = columns[np.uint64(first + place)] * width
                        for lane in range(0, width, WIDTH):
                            prefetch(out, word + lane)
                _assign(rows, (first, size), words, (alphas, at), own, scratch, width)
                for place in range(size):
                    word = columns[np.uint64(first + place)] * width
                    factor = spread(
                        scratch[np.uint64(sizes + place)]
                        / scratch[np.uint64(sums + place)],
                        scratch,
                    )
                    for lane in range(0, width, WIDTH):
                        term = load(scratch, place * width + lane) * factor
                        store(scratch, fresh + lane, load(scratch, fresh + lane) + term)
                        if adding:
                            term = term * spread(weight, scratch)
                            store(out, word + lane, load(out, word + lane) + term)
                if adding:
                    logs += load(scratch, sizes) * log(load(scratch, sums))
                first += size
            # Within one call, the first sweep has no earlier step to continue.
            momentum = sweeps.momentum if sweeps.most == 1 or step > 0 else 0.0
            squares, counts = zero, zero
            for lane in range(0, width, WIDTH):
                new = load(scratch, fresh + lane)
                change = new - load(latest, here + lane)
                squares, counts = squares + change * change, counts + new
                _extrapolate(new, latest, ahead, here + lane, momentum)
            length = total(counts)
            if adding:
                others = total(mass) + max(length - np.float32(1), np.float32(0))
                objective += weight * (total(logs) - length * np.log(others))
                break
            settled = total(squares) <= max(_SETTLED * length, sweeps.settled) ** 2
            if settled and not len(out):
                break
            step = sweeps.most - 1 if settled else step + 1
    return objective


@inlined
def _extrapolate(
    new: np.ndarray, latest: np.ndarray, ahead: np.ndarray, place: int, momentum: float
) -> None:
    """Store a vector of new counts, and their extrapolation from the ones before."""
    further = new + spread(momentum, latest) * (new - load(latest, place))
    store(latest, place, new)
    store(ahead, place, maximum(further, new * spread(_FLOOR, latest)))


@kernel
def _sweep_any_width(
    rows: Rows,
    words: Words,
    documents: Documents,
    sweeps: Sweeps,
    out: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Run `_sweep`, unrolled for the common widths."""
    width, parts = out.shape[1], (rows, words, documents, sweeps, out, scratch)
    if width == WIDTH:
        return _sweep(*parts, np.int64(WIDTH))
    if width == 2 * WIDTH:
        return _sweep(*parts, np.int64(2 * WIDTH))
    if width == 4 * WIDTH:
        return _sweep(*parts, np.int64(4 * WIDTH))
    return _sweep(*parts, width)


@kernel
def extrapolate_words(
    new: np.ndarray,
    latest: np.ndarray,
    ahead: np.ndarray,
    momentum: float,
    totals: np.ndarray,
) -> float:
    """Take in a pass's word counts, and total the extrapolated ones by topic.

    Returns the overshoot: how much further, in squares, the last extrapolation lay from
    these counts than its starting point did, over their own squares.
    """
    width, overshoot, squares = new.shape[1], spread(0, new), spread(0, new)
    for word in range(len(new)):
        for lane in range(0, width, WIDTH):
            place = word * width + lane
            counts = load(new, place)
            miss, step = counts - load(ahead, place), counts - load(latest, place)
            squares += counts * counts
            overshoot += miss * miss - step * step
            _extrapolate(counts, latest, ahead, place, momentum)
            store(totals, lane, load(totals, lane) + load(ahead, place))
    return total(overshoot) / total(squares)
