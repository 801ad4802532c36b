"""One pass of EM, in which each document is judged without its own words."""

from typing import Any, NamedTuple

import numpy as np

from skmixture._clusters.counts import PRIOR_DOCUMENTS, Smoothing, Spikes
from skmixture._clusters.tables import fill_divergences, fill_logs
from skmixture._core.agglomerate import NO_PAIRS
from skmixture._core.jit import inlined, kernel
from skmixture._core.simd import (
    WIDTH,
    exp,
    largest,
    load,
    log,
    maximum,
    minimum,
    padded,
    padded_empty,
    padded_zeros,
    spread,
    store,
    total,
    widen,
)
from skmixture._data.passes import Block, Blocks

# Odds against the best spike that earn no responsibility. Plain EM on overlapping
# spikes runs for hundreds of passes, over which the smallest loss adds up.
_NEGLIGIBLE, _NEGLIGIBLE_IN_PLAIN_EM = 5e-4, 1e-7
_FAINT = 0.1  # of the pseudo-count: a part of a document not worth leaving out


class Assignment(NamedTuple):
    """The result of a pass.

    Attributes
    ----------
    spikes : Spikes
        What each spike was given.
    log_likelihood : float
        Of all documents, under the spikes that the pass began with.
    support : ndarray of shape (n_spikes,)
        The sum of a spike's squared responsibilities: about how many documents it
        explains better than the other spikes do.
    overlaps : ndarray of shape (n_pairs,)
        The entropy that responsibilities would lose if a pair of spikes became one.
    """

    spikes: Spikes
    log_likelihood: float
    support: np.ndarray
    overlaps: np.ndarray


class _Tables(NamedTuple):
    """Padded float32 tables, words x spikes or one row, and the words' weights."""

    counts: np.ndarray
    logs: np.ndarray
    smoothing: np.ndarray
    norms: np.ndarray
    sizes: np.ndarray
    log_sizes: np.ndarray
    word_weights: np.ndarray


class _Settings(NamedTuple):
    scale: float
    dispersion: float
    leave_out: bool


class _Scratch(NamedTuple):
    """A row's scores with each vector's best, and what is used of each of its words."""

    scores: np.ndarray
    peaks: np.ndarray
    places: np.ndarray
    counts: np.ndarray
    powers: np.ndarray
    inverses: np.ndarray


class _Totals(NamedTuple):
    """What a pass adds up; `by_spike` has the lengths, sizes and support."""

    words: np.ndarray
    by_spike: np.ndarray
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
    settings = _Settings(1 / word_size, float(smoothing.dispersion), leave_out)
    tables = _tabulate(spikes, smoothing)
    words, by_spike, overlaps, log_likelihood = blocks.total(
        _assign_block, tables, settings, pairs
    )
    lengths, sizes, support = by_spike[:, : len(spikes.sizes)]
    log_likelihood -= sizes.sum() * np.log((spikes.sizes + PRIOR_DOCUMENTS).sum())
    copy = tables.logs  # is no longer needed, while a block will use `words` again
    spikes.by_words(lambda some: np.copyto(copy[some], words[some]))
    found = spikes._replace(words=copy, lengths=lengths, sizes=sizes)
    return Assignment(found, log_likelihood, support, overlaps)


def _tabulate(spikes: Spikes, smoothing: Smoothing) -> _Tables:
    counts, n_spikes = spikes.words, len(spikes.sizes)
    if (word_weights := smoothing.word_weights) is None:
        word_weights = np.ones(len(counts), np.float32)
        norms = spikes.lengths + smoothing.counts * smoothing.n_words
    else:
        lengths = spikes.add_up(lambda some: word_weights[some] @ counts[some])
        norms = lengths[:n_spikes] + smoothing.counts * word_weights.sum()
    sizes, columns = spikes.sizes + PRIOR_DOCUMENTS, padded_empty(4, counts.shape[1])
    # The padding gets valid probabilities and a hopeless score.
    columns[:, n_spikes:] = [[1], [1e6], [2], [-1e30]]
    for row, values in enumerate([smoothing.counts, norms, sizes, np.log(sizes)]):
        columns[row, :n_spikes] = values
    logs, prior, inverses = padded_empty(*counts.shape), columns[0], 1 / columns[1]
    spikes.by_words(lambda some: fill_logs(counts[some], prior, inverses, logs[some]))
    return _Tables._make([counts, logs, *columns, word_weights])


def _assign_block(
    block: Block, tables: _Tables, settings: _Settings, pairs: np.ndarray
) -> tuple:
    counts, width = block.counts, tables.counts.shape[1]
    totals = _Totals(
        block.word_table(width),
        padded_zeros(3, width, float),
        np.zeros(len(pairs)),
    )
    longest = np.diff(counts.indptr).max(initial=0)
    by_spike, by_word = padded_zeros(2, width, "f4"), np.empty((3, longest), "f4")
    scratch = _Scratch._make([*by_spike, np.empty(longest, np.intp), *by_word])
    log_likelihood = _assign_rows(
        (counts.indptr, counts.indices, counts.data, block.weights),
        tables,
        settings,
        pairs,
        scratch,
        totals,
    )
    return *totals, log_likelihood


@inlined
def _above(vector: Any, floor: float, like: np.ndarray) -> Any:
    """Zero the lanes that are under a floor."""
    excess = maximum(vector - spread(floor, like), spread(0, like))
    return minimum(vector, excess * spread(1000, like))


@kernel
def _assign_rows(
    rows: tuple,
    tables: _Tables,
    settings: _Settings,
    pairs: np.ndarray,
    scratch: _Scratch,
    out: _Totals,
) -> float:
    """Add each row to `out` by its responsibilities, and return the log-likelihood."""
    starts, words, values, weights = rows
    held, logs, smoothing, norms, sizes, log_sizes, word_weights = tables
    new_words, totals, overlaps = out
    width = held.shape[1]
    scores, peaks, places, counts, powers, inverses = scratch
    zero, one = spread(0, held), spread(1, held)
    negligible = _NEGLIGIBLE if settings.leave_out else _NEGLIGIBLE_IN_PLAIN_EM
    cutoff, log_likelihood = np.log(negligible), 0.0
    for row in range(len(weights)):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        length = 0.0
        for entry in range(first, last):
            length += values[entry]
        scale = settings.scale
        if settings.dispersion:
            scale /= 1 + settings.dispersion * max(length * scale - 1, 0.0)
        size, weighted_length = np.intp(last - first), np.float32(0)
        for at in range(size):
            word = np.uint64(words[first + np.uint64(at)])
            places[at], counts[at] = word * width, values[first + np.uint64(at)] * scale
            powers[at] = counts[at] * word_weights[word]
            inverses[at] = np.float32(1) / max(counts[at], np.float32(1e-10))
            weighted_length += powers[at]
        document = weights[row]
        if document >= 2:
            document /= np.floor(document)

        top = 0
        for lane in range(0, width, WIDTH):
            score = load(log_sizes, lane)
            for at in range(size):
                score += spread(powers[at], held) * load(logs, places[at] + lane)
            store(scores, lane, score)
            peaks[lane] = largest(score)
            top = lane if peaks[lane] > peaks[top] else top

        # Leaving out only lowers a score, so spikes far behind the best can be spared.
        best = -np.inf if settings.leave_out else peaks[top]
        for step in range(0, width * settings.leave_out, WIDTH):
            lane = top + step - width * (top + step >= width)
            if peaks[lane] < best + cutoff:
                continue
            own = spread(document, held)
            for at in range(size):
                room = load(held, places[at] + lane) * spread(inverses[at], held)
                own = minimum(own, room)
            prior = load(smoothing, lane)
            own = _above(own, _FAINT * document * smoothing[0], held)
            if largest(own) > 0:
                rest = load(norms, lane) - own * spread(weighted_length, held)
                norm = one / maximum(rest, prior)
                others = load(sizes, lane) - own
                score = log(maximum(others, spread(PRIOR_DOCUMENTS, held)))
                for at in range(size):
                    left = load(held, places[at] + lane) - own * spread(
                        counts[at], held
                    )
                    score += spread(powers[at], held) * log(
                        (maximum(left, zero) + prior) * norm
                    )
                store(scores, lane, minimum(score, load(scores, lane)))
                peaks[lane] = largest(load(scores, lane))
            best = max(best, peaks[lane])

        summed = zero
        for lane in range(0, width, WIDTH):
            odds = zero
            if peaks[lane] > best + cutoff:
                gap = load(scores, lane) - spread(best, held)
                odds = _above(exp(maximum(gap, spread(-80, held))), negligible, held)
            store(scores, lane, odds)
            summed += odds
        evidence = np.float64(total(summed))
        unit = weights[row] / evidence
        log_likelihood += weights[row] * (best + np.log(evidence))

        for lane in range(0, width, WIDTH):
            if peaks[lane] <= best + cutoff:
                continue
            part = load(scores, lane) * spread(unit, held)
            for at in range(size):
                place, added = places[at] + lane, part * spread(counts[at], held)
                store(new_words, place, load(new_words, place) + added)
            mass = widen(part)
            square = widen(part * load(scores, lane)) * spread(1 / evidence, totals)
            added_length = mass * spread(length * scale, totals)
            store(totals, lane, load(totals, lane) + added_length)
            store(totals, width + lane, load(totals, width + lane) + mass)
            store(totals, 2 * width + lane, load(totals, 2 * width + lane) + square)

        for pair in range(len(pairs)):
            a, b = scores[pairs[pair, 0]], scores[pairs[pair, 1]]
            if min(a, b) > 1e-3:
                entropy = a * np.log((a + b) / a) + b * np.log((a + b) / b)
                overlaps[pair] += unit * entropy
    return log_likelihood


def word_information(spikes: Spikes) -> tuple[np.ndarray, np.ndarray]:
    """Return KL(spike given the word ‖ spike) over the spikes' entropy, and its total.

    It is 0 for a word spread like all words, and about 1 for one spike's own.
    """
    fractions = spikes.lengths / spikes.lengths.sum() + 1e-12
    rows = padded(np.array([np.ones(len(fractions)), 1 / fractions]), np.float32)
    terms, totals = np.empty((2, len(spikes.words)), np.float32)
    spikes.by_words(
        lambda some: fill_divergences(
            spikes.words[some], *rows, terms[some], totals[some]
        )
    )
    entropy = np.float32(1e-6 + abs(fractions @ np.log(fractions)))
    return (terms / totals - np.log(totals)) / entropy, totals
