"""Leave-one-out EM for topic proportions (CVB0), with no state for each nonzero.

With document counts D, word counts W and topic totals T, a word is assigned by

    g  ∝ (D + α) (W + η) / (T + nη),  and then, with its own part taken out,
    g' ∝ max(D + α - χg, α) max(W + η - g, η) / (T + nη).

The first line stands in for the responsibilities that CVB0 would have stored.

A word also raised D through the other words, which followed it. That echo makes
χ = D / (α + Σ g²) to first order, where this exceeds 1 (the reaction term of Thouless,
Anderson and Palmer). Without it, traces of a topic vouch for each other in documents
that lack it, and rare topics come out several times too large.

A document soon uses few of many topics, and the others can be skipped (Hughes and
Sudderth 2016). They are skipped a vector at a time, which is also a cache line.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from skmixture._core.jit import bare_kernel, inlined, kernel
from skmixture._core.momentum import FLOOR
from skmixture._core.simd import (
    WIDTH,
    largest,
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
from skmixture._core.tall import total_by_ranges
from skmixture._core.threads import ThreadMap
from skmixture._mixing.dirichlets import INFERENCE
from skmixture._mixing.tables import Evidence, Rows, Words

_TINY = 1e-30
_UNROLLED = 64  # topics
_SETTLED = 2e-3  # a change in proportions
# Σ g² is not stored, but taken as D² (_SHARED / nonzeros + _LEAST_PURITY).
_SHARED, _LEAST_PURITY = 4.0, 0.05
MAX_ECHO = 5.0  # the first order holds no further
# The first rows of a sweep's scratch table hold assignments; these follow.
(_DOCUMENT, _ALPHA, _ECHO, _FRESH, _SUMS, _VALUES, _SCRATCH_ROWS) = range(
    WIDTH, WIDTH + 7
)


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

    def posterior_means(self, evidence: Evidence, lengths: np.ndarray) -> np.ndarray:
        """Take the filter's means, or for rows too long for it, those of the sweeps."""
        means, long = evidence.means.astype(float), lengths > INFERENCE.max_words
        means[long] = (self.latest[long] + evidence.alphas[long])[:, : means.shape[1]]
        means /= (means @ np.ones(means.shape[1]))[:, None]
        return means


class Sweeps(NamedTuple):
    """A row gets `most` sweeps, or until fewer than `settled` of its words move.

    χ is at most `echo`. Among many topics, a row skips each vector of them whose counts
    are all under `cutoff` of its largest, but for one that it tries by `turn`.
    """

    most: int
    momentum: float
    echo: float = 1.0
    settled: float = 0.0
    cutoff: float = 0.0
    turn: int = 0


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
    scratch = padded_zeros(_SCRATCH_ROWS, width, np.float32).ravel()
    out = words.counts[:0] if out is None else out
    if width > _UNROLLED:
        active = np.empty(width // WIDTH, np.intp)
        return _sweep(rows, words, documents, sweeps, out, scratch, None, active)
    # A tuple's length is part of its type, so narrow tables get unrolled kernels.
    vectors = (0,) * (width // WIDTH)
    return _sweep(rows, words, documents, sweeps, out, scratch, vectors, None)


@inlined
def _choose(
    documents: Documents, row: int, sweeps: Sweeps, step: int, active: np.ndarray
) -> int:
    """List the vectors of topics that a row uses or is to try, and clear the others."""
    latest, ahead, _ = documents
    width, peaks, size = latest.shape[1], spread(0, latest), 0
    for lane in range(0, width, WIDTH):
        peaks = maximum(peaks, load(ahead, row * width + lane))
    least = sweeps.cutoff * largest(peaks)
    tried = (row + sweeps.turn + step) * WIDTH % width
    for lane in range(0, width, WIDTH):
        peak = largest(load(ahead, row * width + lane))
        if peak >= least or lane == tried:
            active[size] = lane
            size += 1
        elif peak:
            store(latest, row * width + lane, spread(0, latest))
            store(ahead, row * width + lane, spread(0, latest))
    return size


@inlined
def _prepare(
    documents: Documents,
    row: int,
    echoes: tuple[float, float, float],
    scale: np.ndarray,
    scratch: np.ndarray,
    width: int,
    lanes: Iterable[int],
) -> float:
    """Write a document's D + α, α and χ, each over T + nη, and return Σα."""
    (least, most, purity), mass = echoes, spread(0, scale)
    at = minimum(row, len(documents.alphas) - 1) * width
    for lane in lanes:
        alpha, count = (
            load(documents.alphas, at + lane),
            load(documents.ahead, row * width + lane),
        )
        echo = count / (
            alpha + count * count * spread(purity, scale) + spread(_TINY, scale)
        )
        echo = maximum(minimum(echo, spread(most, scale)), spread(least, scale))
        store(scratch, _DOCUMENT * width + lane, (count + alpha) * load(scale, lane))
        store(scratch, _ALPHA * width + lane, alpha * load(scale, lane))
        store(scratch, _ECHO * width + lane, echo * load(scale, lane))
        store(scratch, _FRESH * width + lane, spread(0, scale))
        mass += alpha
    return total(mass)


@inlined
def _assign(
    rows: Rows,
    span: tuple[int, int],
    words: Words,
    own: float,
    out: np.ndarray,
    scratch: np.ndarray,
    width: int,
    lanes: Iterable[int],
) -> None:
    """Assign up to `WIDTH` nonzeros of the document that was prepared.

    Leaves g' unnormalised in the first rows of `scratch`, and the normalisers in
    theirs. Each stage takes all the nonzeros, so that their latencies overlap.
    """
    (first, size), columns, word_topic = span, rows.words, words.counts
    sums, values = _SUMS * width, _VALUES * width
    prior, zero, of_word = (
        spread(words.prior, scratch),
        spread(0, scratch),
        spread(own, scratch),
    )
    store(scratch, values, zero)
    for place in range(size):
        word, terms = columns[np.uint64(first + place)] * width, zero
        for lane in lanes:
            if len(out):
                prefetch(out, word + lane)
            terms += (load(word_topic, word + lane) + prior) * load(
                scratch, _DOCUMENT * width + lane
            )
        value = np.float32(rows.values[np.uint64(first + place)])
        scratch[np.uint64(values + place)] = value
        scratch[np.uint64(sums + place)] = minimum(value, 1) / total(terms)
    for place in range(size):
        word, terms = columns[np.uint64(first + place)] * width, zero
        later = (
            columns[np.uint64(minimum(first + size + place, len(columns) - 1))] * width
        )
        normaliser = spread(scratch[np.uint64(sums + place)], scratch)
        for lane in lanes:
            prefetch(word_topic, later + lane)
            in_word = load(word_topic, word + lane) + prior
            in_document = load(scratch, _DOCUMENT * width + lane)
            part = in_word * in_document * normaliser
            in_document = in_document - part * load(scratch, _ECHO * width + lane)
            term = maximum(in_word - part * of_word, prior)
            term = term * maximum(in_document, load(scratch, _ALPHA * width + lane))
            store(scratch, place * width + lane, term)
            terms += term
        scratch[np.uint64(sums + place)] = total(terms)


@inlined
def _collect(
    columns: np.ndarray,
    span: tuple[int, int],
    weight: float,
    out: np.ndarray,
    scratch: np.ndarray,
    width: int,
    lanes: Iterable[int],
) -> None:
    """Add the assignments to the document's new counts, and by `weight` to `out`."""
    (first, size), values = span, _VALUES * width
    store(scratch, values, load(scratch, values) / load(scratch, _SUMS * width))
    for lane in lanes:
        fresh = load(scratch, _FRESH * width + lane)
        for place in range(size):
            term = load(scratch, place * width + lane) * spread(
                scratch[np.uint64(values + place)], scratch
            )
            fresh += term
            if weight:
                cell = columns[np.uint64(first + place)] * width + lane
                store(out, cell, load(out, cell) + term * spread(weight, scratch))
        store(scratch, _FRESH * width + lane, fresh)


@bare_kernel
def _sweep(
    rows: Rows,
    words: Words,
    documents: Documents,
    sweeps: Sweeps,
    out: np.ndarray,
    scratch: np.ndarray,
    vectors: tuple | None,
    active: np.ndarray | None,
) -> float:
    """Sweep each document in turn; see `sweep`."""
    width = out.shape[1] if vectors is None else WIDTH * len(vectors)
    (starts, columns, values, weights), (latest, ahead, _) = rows, documents
    zero, objective = spread(0, scratch), 0.0
    store(scratch, _SUMS * width, spread(1, scratch))
    for row in range(len(starts) - 1):
        start, last, step = np.int64(starts[row]), np.int64(starts[row + 1]), 0
        # A lone word takes out all of D, which makes its assignment exact.
        least = 1e20 if last - start == 1 and values[start] <= 1 else 1.0
        echoes = (least, sweeps.echo, _SHARED / (last - start + 1e-9) + _LEAST_PURITY)
        while step < sweeps.most:
            adding = step == sweeps.most - 1 and len(out) > 0
            weight = np.float32(weights[row] if adding else 0.0)
            own, logs = words.own * minimum(weight if adding else 1.0, 1.0), zero
            lanes: Iterable[int]  # numba compiles the one branch that is not None
            if vectors is not None:
                lanes = range(0, width, WIDTH)
            if active is not None:
                lanes = active[: _choose(documents, row, sweeps, step, active)]
            mass = _prepare(documents, row, echoes, words.scale, scratch, width, lanes)
            for first in range(start, last, WIDTH):
                span = (first, minimum(last - first, WIDTH))
                _assign(rows, span, words, own, out, scratch, width, lanes)
                if adding:
                    logs += load(scratch, _VALUES * width) * log(
                        load(scratch, _SUMS * width)
                    )
                _collect(columns, span, weight, out, scratch, width, lanes)
            # Within one call, the first sweep has no earlier step to continue.
            momentum = sweeps.momentum if sweeps.most == 1 or step > 0 else 0.0
            squares, counts = zero, zero
            for lane in lanes:
                new = load(scratch, _FRESH * width + lane)
                change = new - load(latest, row * width + lane)
                squares, counts = squares + change * change, counts + new
                _extrapolate(new, latest, ahead, row * width + lane, momentum)
            length = total(counts)
            if adding:
                others = mass + maximum(length - np.float32(1), 0)
                objective += weight * (total(logs) - length * np.log(others))
                break
            enough = maximum(_SETTLED * length, sweeps.settled)
            settled = total(squares) <= enough * enough
            if settled and not len(out):
                break
            step = sweeps.most - 1 if settled else step + 1
    return objective


@inlined
def _extrapolate(
    new: np.ndarray, latest: np.ndarray, ahead: np.ndarray, place: int, momentum: float
) -> None:
    """Store a vector of new counts, and `momentum.extrapolate` them, in place."""
    further = new + spread(momentum, latest) * (new - load(latest, place))
    store(latest, place, new)
    store(ahead, place, maximum(further, new * spread(FLOOR, latest)))


def extrapolate_words(
    new: np.ndarray,
    latest: np.ndarray,
    ahead: np.ndarray,
    momentum: float,
    thread_map: ThreadMap,
) -> tuple[np.ndarray, float]:
    """Take in a pass's word counts, and total the extrapolated ones by topic.

    Also returns the overshoot: how much further, in squares, the last extrapolation lay
    from these counts than its starting point did, over their own squares.
    """

    def advance(words: slice) -> np.ndarray:
        sums = padded_zeros(3, new.shape[1], np.float32)
        _extrapolate_words(new[words], latest[words], ahead[words], momentum, sums)
        return sums

    totals, overshoots, squares = total_by_ranges(advance, new, thread_map)
    return totals, overshoots.sum() / squares.sum()


@kernel
def _extrapolate_words(
    new: np.ndarray,
    latest: np.ndarray,
    ahead: np.ndarray,
    momentum: float,
    sums: np.ndarray,
) -> None:
    width, overshoot, squares = new.shape[1], spread(0, new), spread(0, new)
    for word in range(len(new)):
        for lane in range(0, width, WIDTH):
            place = word * width + lane
            counts = load(new, place)
            miss, step = counts - load(ahead, place), counts - load(latest, place)
            overshoot += miss * miss - step * step
            squares += counts * counts
            _extrapolate(counts, latest, ahead, place, momentum)
            store(sums, lane, load(sums, lane) + load(ahead, place))
    store(sums, width, overshoot)
    store(sums, 2 * width, squares)
