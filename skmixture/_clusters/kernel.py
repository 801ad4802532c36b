"""One pass: share each document among the spikes, judged without its own words."""

from typing import NamedTuple

import numpy as np

from skmixture._clusters.counts import PRIOR_DOCUMENTS, Smoothing, Spikes
from skmixture._core.jit import kernel
from skmixture._core.simd import (
    WIDTH,
    exp,
    largest,
    load,
    log,
    maximum,
    minimum,
    padded,
    padded_zeros,
    spread,
    store,
    total,
    widen,
)
from skmixture._data.passes import Block, Blocks

NO_PAIRS = np.zeros((0, 2), np.intp)
_NO_DRAWS = np.zeros((0, 2))
_NEGLIGIBLE = 1e-6  # odds against the best spike that earn no share of a document


class Assignment(NamedTuple):
    """The result of a pass.

    Attributes
    ----------
    spikes : Spikes
        What each spike was given.
    log_likelihood : float
        Of all documents, under the spikes that the pass began with.
    support : ndarray of shape (n_spikes,)
        The sum of the squares of a spike's shares: about how many documents it
        explains better than the other spikes do.
    overlaps : ndarray of shape (n_pairs,)
        The entropy that the shares would lose if a pair of spikes became one.
    """

    spikes: Spikes
    log_likelihood: float
    support: np.ndarray
    overlaps: np.ndarray


def assign(
    blocks: Blocks,
    spikes: Spikes,
    smoothing: Smoothing,
    word_size: float,
    pairs: np.ndarray = NO_PAIRS,
    *,
    leave_out: bool = True,
) -> Assignment:
    """Run one step of EM.

    With `leave_out`, a document x is first taken out of spike j as far as it can be
    in it: ``min(1, min_w words[w, j] / x[w])``. That needs no memory of earlier
    passes, and is exact for a document with a word of its own, where it matters most.
    A row of fractional weight leaves out one of its equal parts: 1.2, for 2.4.
    """
    columns, settings = _prepare(spikes, smoothing, word_size, leave_out)
    words, totals, log_likelihood, overlaps = blocks.total(
        _assign_block, spikes.words, columns, pairs, settings
    )
    lengths, sizes, support = totals[:, : len(spikes.sizes)]
    log_likelihood -= sizes.sum() * np.log((spikes.sizes + PRIOR_DOCUMENTS).sum())
    found = Spikes(words, lengths, sizes, spikes.slots)
    return Assignment(found, log_likelihood, support, overlaps)


def draw_labels(
    block: Block,
    spikes: Spikes,
    smoothing: Smoothing,
    word_size: float,
    quantiles: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the spike at a quantile of each row's shares, and that spike's share."""
    columns, settings = _prepare(spikes, smoothing, word_size, True)
    draws = np.column_stack([quantiles, quantiles])
    _assign_block(block, spikes.words, columns, NO_PAIRS, settings, draws)
    return draws[:, 0].astype(np.intp), draws[:, 1]


def _prepare(
    spikes: Spikes, smoothing: Smoothing, word_size: float, leave_out: bool
) -> tuple[np.ndarray, tuple[float, ...]]:
    rows = np.broadcast_arrays(smoothing.counts, spikes.lengths, spikes.sizes, 0)
    columns = padded(np.array(rows), np.float32)
    # The lanes of the padding get valid chances and a hopeless score.
    columns[:, len(spikes.sizes) :] = [[1], [0], [0], [-1e30]]
    settings = (smoothing.n_words, smoothing.sharpness, 1 / word_size, leave_out)
    return columns, tuple(map(float, settings))


def _assign_block(
    block: Block,
    held: np.ndarray,
    columns: np.ndarray,
    pairs: np.ndarray,
    settings: tuple[float, ...],
    draws: np.ndarray = _NO_DRAWS,
) -> tuple:
    counts, (n_words, width) = block.counts, held.shape
    words = padded_zeros(n_words, width, np.float32)
    totals, overlaps = padded_zeros(3, width, float), np.zeros(len(pairs))
    log_likelihood = _assign_rows(
        (counts.indptr, counts.indices, counts.data, block.weights),
        (held, columns, pairs),
        settings,
        padded_zeros(1, width, np.float32)[0],
        (words, totals, overlaps, draws),
    )
    return words, totals, log_likelihood, overlaps


@kernel
def _assign_rows(
    rows: tuple, model: tuple, settings: tuple, shares: np.ndarray, out: tuple
) -> float:
    """Add each row to `out` by its shares, and return the log-likelihood."""
    starts, words, values, weights = rows
    held, columns, pairs = model
    n_words, sharpness, scale, leave_out = settings
    new_words, totals, overlaps, draws = out
    width = held.shape[1]
    zero, one = spread(0, held), spread(1, held)
    log_likelihood = 0.0
    for row in range(len(weights)):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        length, singles = 0.0, True
        for entry in range(first, last):
            length += values[entry] * scale
            singles &= values[entry] * scale == 1
        document = weights[row] / max(np.floor(weights[row]), 1.0)

        # Score the row under each spike, without the part that the spike may own.
        peak = spread(-np.inf, held)
        for lane in range(0, width, WIDTH):
            own = spread(document * leave_out, held)
            for entry in range(first, last):
                room = load(held, words[entry] * width + lane)
                if not singles:
                    room = room * spread(1 / max(values[entry] * scale, 1e-10), held)
                own = minimum(own, room)
            smoothing = load(columns, lane)
            rest = load(columns, width + lane) - own * spread(length, held)
            norm = one / (maximum(rest, zero) + smoothing * spread(n_words, held))
            score = load(columns, 3 * width + lane)
            if singles:  # as in most short texts; three chances then share a logarithm
                product, n_factors = one, 0
                for entry in range(first, last):
                    if n_factors == 3:
                        score, product, n_factors = score + log(product), one, 0
                    left = load(held, words[entry] * width + lane) - own
                    product = product * ((left + smoothing) * norm)
                    n_factors += 1
                score += log(product)
            else:
                for entry in range(first, last):
                    count = spread(values[entry] * scale, held)
                    left = load(held, words[entry] * width + lane) - own * count
                    score += count * log((maximum(left, zero) + smoothing) * norm)
            others = maximum(load(columns, 2 * width + lane) - own, zero)
            score = score * spread(sharpness, held)
            score += log(others + spread(PRIOR_DOCUMENTS, held))
            store(shares, lane, score)
            peak = maximum(peak, score)

        best, summed = largest(peak), zero
        for lane in range(0, width, WIDTH):
            gap = maximum(load(shares, lane) - spread(best, held), spread(-80, held))
            odds = maximum(exp(gap) - spread(_NEGLIGIBLE, held), zero)
            store(shares, lane, odds)
            summed += odds
        unit = weights[row] / total(summed)
        log_likelihood += weights[row] * (best + np.log(np.float64(total(summed))))

        if len(draws):
            remaining = draws[row, 0] * total(summed)
            for spike in range(width):
                if shares[spike] > 0 and remaining >= 0:
                    draws[row, 0], draws[row, 1] = spike, shares[spike] / total(summed)
                    remaining -= shares[spike]

        # Most lanes get nothing when there are many spikes.
        for lane in range(0, width, WIDTH):
            if largest(load(shares, lane)) == 0:
                continue
            part = load(shares, lane) * spread(unit, held)
            for entry in range(first, last):
                place = words[entry] * width + lane
                added = part * spread(values[entry] * scale, held)
                store(new_words, place, load(new_words, place) + added)
            size = widen(part)
            square = size * size * spread(1 / weights[row], totals)
            store(totals, lane, load(totals, lane) + size * spread(length, totals))
            store(totals, width + lane, load(totals, width + lane) + size)
            store(totals, 2 * width + lane, load(totals, 2 * width + lane) + square)

        for pair in range(len(pairs)):
            a, b = shares[pairs[pair, 0]], shares[pairs[pair, 1]]
            if min(a, b) > 1e-3:
                entropy = a * np.log((a + b) / a) + b * np.log((a + b) / b)
                overlaps[pair] += unit * entropy
    return log_likelihood
