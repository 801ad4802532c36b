"""The evidence that a row gives for each Dirichlet of a mixture, word by word.

Under Dirichlet(a), a word has the probability Σ_k a_k φ_k / Σ a. The posterior after
it is replaced by the Dirichlet of the same mean and total variance, which then predicts
the next word; the product of the predictions is the evidence (assumed-density
filtering, Minka and Lafferty 2002). Each lane of a vector filters under a component of
its own. Components are tried in the order of their likeness to the row, until further
ones add next to nothing.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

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
    padded_zeros,
    spread,
    store,
    total,
)

_NEVER = -1e30  # the log-weight of padding
_INDEX_BITS = 2**12 - 1


class Words(NamedTuple):
    """Topic k emits word w with probability (counts[w, k] + prior) * scale[k].

    `own` is how many times the rows themselves are in `counts`, to be left out.
    Arrays are padded float32, and `scale` is zero in the padding.
    """

    counts: np.ndarray
    scale: np.ndarray
    prior: float
    own: float

    @classmethod
    def of(
        cls, counts: np.ndarray, totals: np.ndarray, prior: float, own: float
    ) -> Self:
        """Describe padded counts, whose `totals` include the prior."""
        return cls(counts, padded(1 / totals, np.float32), float(prior), float(own))

    @classmethod
    def fixed(cls, word_topic: np.ndarray) -> Self:
        """Describe columns of probabilities that the rows did not help to fit."""
        ones = np.ones(word_topic.shape[1])
        return cls.of(padded(word_topic, np.float32), ones, 1e-20, 0)


class Components(NamedTuple):
    """A mixture of Dirichlets in padded float32; the first is always tried."""

    alphas: np.ndarray  # components x topics
    precisions: np.ndarray
    squares: np.ndarray  # Σ α²
    log_weights: np.ndarray
    likeness: np.ndarray  # topics x components

    @classmethod
    def of(cls, alphas: np.ndarray, weights: np.ndarray) -> Self:
        precisions = alphas.sum(axis=1)
        means = alphas / precisions[:, None]
        log_weights = padded(np.log(np.maximum(weights, 1e-30)), np.float32)
        log_weights[len(weights) :] = _NEVER
        likeness = np.log(means + 0.1 * means[0]).T
        table, precisions, likeness = (
            padded(part, np.float32) for part in (alphas, precisions, likeness)
        )
        return cls(table, precisions, (table**2).sum(axis=1), log_weights, likeness)


class Effort(NamedTuple):
    """How hard to work on a row.

    At most `max_words` are filtered. Trying ends when the last few components hold
    under `tail` of the evidence, but not before `least` components x topics: few
    topics are cheap, and their narrow kinds hard to rank. Statistics are added in
    units of at least `grain` documents.
    """

    max_words: int
    tail: float
    least: int = 0
    grain: float = 0.0
    scored: bool = False


class Rows(NamedTuple):
    """Count rows as kernels take them; without `weights`, nothing is learned."""

    starts: np.ndarray
    words: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, counts: sparse.csr_array, weights: np.ndarray | None) -> Self:
        weights = np.zeros(0) if weights is None else weights
        return cls(counts.indptr, counts.indices, counts.data, weights)


class Evidence(NamedTuple):
    """What `weigh` found.

    Attributes
    ----------
    alphas : ndarray of shape (n_rows, width)
        Each row's blend of the components, such that (blend + counts), normalised, is
        about its posterior mean.
    means : ndarray of shape (n_rows, n_topics)
        The posterior mean, given the filtered words.
    log_evidence : ndarray of shape (n_rows,)
        Of each row's words in one fixed order, if `Effort.scored`. Those past the
        filtered ones are scored at the proportions that the row came with, less
        Schwarz's penalty for these.
    draws : ndarray of shape (n_components, width)
        The expected number of words that took their topic afresh from α, and not from
        an earlier word: the tables of the Chinese restaurant.
    sums : ndarray of shape (n_components, 3)
        Responsibility; and weighted by it, the score of log s and its square. All of
        a row counts for the first component in `draws` and in the last two.
    """

    alphas: np.ndarray
    means: np.ndarray
    log_evidence: np.ndarray
    draws: np.ndarray
    sums: np.ndarray


class _Scratch(NamedTuple):
    proportions: np.ndarray
    ratios: np.ndarray  # filtered words x topics: φ over the word's probability
    order: np.ndarray  # the nonzero behind each of those
    ranks: np.ndarray
    rank_bits: np.ndarray  # the same memory, as integers
    tried: np.ndarray
    filtered: np.ndarray  # a, for each group of lanes, topic and lane
    inverses: np.ndarray  # (what is left of α in a) / Σ a φ, by group, word and lane
    scores: np.ndarray  # for each component tried, its log-evidence
    harmonics: np.ndarray  # and the draws that it expected
    odds: np.ndarray


def weigh(
    rows: Rows,
    words: Words,
    components: Components,
    topic_counts: np.ndarray,
    alphas: np.ndarray,
    effort: Effort,
) -> Evidence:
    """Weigh the components for rows whose means are near `topic_counts + alphas`.

    `alphas` has a row for each, or one for all.
    """
    (n_rows, width), size = topic_counts.shape, len(components.log_weights)
    n_components = len(components.alphas)

    def floats(length: int) -> np.ndarray:
        return np.empty(length, np.float32)

    ranks = floats(size + 1)
    scratch = _Scratch(
        floats(width),
        padded_zeros(effort.max_words + 1, width, np.float32),
        np.empty(effort.max_words, np.int64),
        ranks,
        ranks.view(np.int32),
        np.zeros(size, np.int64),
        padded_zeros(width, size, np.float32).ravel(),
        floats(size * effort.max_words),
        floats(size),
        floats(size),
        floats(WIDTH),
    )
    out = Evidence(
        padded_zeros(n_rows, width, np.float32),
        np.empty((n_rows, len(components.likeness))),
        np.zeros(n_rows),
        padded_zeros(n_components, width, np.float32),
        np.zeros((size, 3)),
    )
    _weigh_rows(rows, words, components, topic_counts, alphas, effort, scratch, out)
    return out._replace(sums=out.sums[:n_components])


@inlined
def _shuffle(
    values: np.ndarray,
    span: tuple[int, int],
    size: int,
    step: float,
    seed: int,
    order: np.ndarray,
) -> None:
    """List `size` evenly spaced words of a row, in a random order."""
    (entry, last), state = span, np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    reached = values[entry]
    for place in range(size):
        while reached < (place + 0.5) * step and entry < last - 1:
            entry += 1
            reached += values[np.uint64(entry)]
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place] = order[other]
        order[other] = entry


@inlined
def _tabulate(
    words: Words,
    word: int,
    own: float,
    proportions: np.ndarray,
    ratios: np.ndarray,
    place: int,
) -> None:
    """Write a word's probabilities, its row left out, over that under `proportions`."""
    counts, scale, prior, _ = words
    width, zero = len(scale), spread(0, scale)
    terms = zero
    for lane in range(0, width, WIDTH):
        term = (load(counts, word + lane) + spread(prior, scale)) * load(scale, lane)
        store(ratios, place + lane, term)
        terms += term * load(proportions, lane)
    normaliser = np.float32(1) / total(terms)
    for lane in range(0, width, WIDTH):
        term = load(ratios, place + lane) * spread(normaliser, scale)
        if own:
            mine = term * load(proportions, lane) * spread(own, scale)
            rest = maximum(load(counts, word + lane) - mine, zero) + spread(
                prior, scale
            )
            term = rest * load(scale, lane) * spread(normaliser, scale)
        store(ratios, place + lane, term)


@inlined
def _plug_in(
    rows: Rows,
    row: int,
    words: Words,
    proportions: np.ndarray,
    thinning: float,
    length: float,
) -> float:
    """Return a row's log-likelihood at `proportions`, less a penalty if thinned."""
    width, prior, score = len(proportions), spread(words.prior, proportions), 0.0
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        terms = spread(0, proportions)
        for lane in range(0, width, WIDTH):
            term = load(words.counts, rows.words[entry] * width + lane) + prior
            terms += term * load(words.scale, lane) * load(proportions, lane)
        score += rows.values[entry] * np.log(np.float64(total(terms)))
    n_present = 0
    for proportion in proportions:
        n_present += proportion * length > 1
    return score - max(n_present - 1, 0) / 2 * np.log(max(thinning, 1))


@inlined
def _rank(
    components: Components,
    topic_counts: np.ndarray,
    row: int,
    length: float,
    scratch: _Scratch,
) -> None:
    """Score the components by the row's topic counts."""
    likeness, ranks, bits = components.likeness, scratch.ranks, scratch.rank_bits
    size = likeness.shape[1]
    for lane in range(0, size, WIDTH):
        store(ranks, lane, load(components.log_weights, lane))
    for topic in range(len(likeness)):
        count = topic_counts[row, topic]
        if count > 0.003 * length:
            # A topic's further words say less and less of its α.
            weight = spread(count / np.sqrt(1 + count * np.float32(0.5)), ranks)
            for lane in range(0, size, WIDTH):
                term = weight * load(likeness, topic * size + lane)
                store(ranks, lane, load(ranks, lane) + term)
    ranks[0] = 1
    # With its index in the last bits of a score, a maximum finds both.
    for component in range(size):
        bits[component] = (bits[component] & ~_INDEX_BITS) | component


@inlined
def _take_best(ranks: np.ndarray, bits: np.ndarray) -> int:
    """Remove the best component that is left, and return it."""
    size, peaks = len(ranks) - 1, load(ranks, 0)
    for lane in range(WIDTH, size, WIDTH):
        peaks = maximum(peaks, load(ranks, lane))
    ranks[size] = largest(peaks)
    best = bits[size] & _INDEX_BITS
    ranks[np.uint64(best)] = 10 * _NEVER
    return best


@inlined
def _filter(
    components: Components, start: int, n_words: int, scratch: _Scratch
) -> None:
    """Run the words past the `WIDTH` components of `tried[start:]`."""
    alphas, precisions, norms, log_weights, likeness = components
    ratios, filtered, scores = scratch.ratios, scratch.filtered, scratch.scores
    n_topics = len(likeness)
    group = start * n_topics
    for place in range(WIDTH):
        component = np.uint64(scratch.tried[start + place])
        scores[start + place] = log_weights[component]
        component = min(component, np.uint64(len(alphas) - 1))
        scratch.harmonics[start + place] = precisions[component]
        scratch.odds[place] = norms[component]
        for topic in range(n_topics):
            filtered[np.uint64(group + topic * WIDTH + place)] = alphas[
                component, topic
            ]
    zero, one = spread(0, scores), spread(1, scores)
    low, high = spread(1e-12, scores), spread(1e12, scores)
    first, score = load(scratch.harmonics, start), load(scores, start)
    precision, squares = first, load(scratch.odds, 0)
    shrink, rise, shrunk, harmonic, product = one, zero, one, zero, one
    for word in range(n_words):
        # One loop takes in the word before, and weighs this one.
        normaliser, purity, overlap, before = (
            zero,
            zero,
            zero,
            np.uint64(max(word - 1, 0)),
        )
        for topic in range(n_topics):
            a = load(filtered, group + topic * WIDTH)
            a = a * (shrink + rise * spread(ratios[before, topic], scores))
            store(filtered, group + topic * WIDTH, a)
            term = a * spread(ratios[word, topic], scores)
            normaliser += term
            purity += term * term
            overlap += term * a
        normaliser = maximum(normaliser, low)
        inverse, afresh = one / normaliser, one / precision
        store(scratch.inverses, start * n_words + word * WIDTH, shrunk * inverse)
        harmonic += shrunk * afresh
        product = product * minimum(maximum(normaliser * afresh, low), high)
        if word % 3 == 2 or word == n_words - 1:
            score, product = score + log(product), one
        # Match the posterior's total variance: a word of unsure topic adds less than 1.
        purity = minimum(purity * inverse * inverse, one)
        squares += purity + (overlap + overlap) * inverse
        grown = precision + one
        room = maximum(grown * grown - squares, grown * spread(1e-5, scores))
        impurity = one - purity
        shrink = maximum(
            (room - impurity) / (room + impurity * grown), spread(1e-3, scores)
        )
        precision, squares = grown * shrink, squares * shrink * shrink
        rise, shrunk = inverse * shrink, maximum(shrunk * shrink, low)
    last, rise, shrink = (
        np.uint64(max(n_words - 1, 0)),
        rise / precision,
        shrink / precision,
    )
    for topic in range(n_topics):
        a = load(filtered, group + topic * WIDTH)
        store(
            filtered,
            group + topic * WIDTH,
            a * (shrink + rise * spread(ratios[last, topic], scores)),
        )
    store(scores, start, score)
    store(scratch.harmonics, start, harmonic * first)


@inlined
def _learn(
    alphas: np.ndarray,
    place: int,
    n_words: int,
    weight: float,
    scratch: _Scratch,
    out: Evidence,
) -> None:
    """Add a row's statistics under the component `tried[place]`."""
    component, width = scratch.tried[place], alphas.shape[1]
    inverses = place // WIDTH * WIDTH * n_words + place % WIDTH
    n_draws = spread(0, alphas)
    for lane in range(0, width, WIDTH):
        draws = spread(0, alphas)
        for word in range(n_words):
            inverse = scratch.inverses[np.uint64(inverses + word * WIDTH)]
            draws += spread(inverse, alphas) * load(scratch.ratios, word * width + lane)
        cell = component * width + lane
        draws = draws * load(alphas, cell)
        n_draws += draws
        store(out.draws, cell, load(out.draws, cell) + draws * spread(weight, alphas))
    score = total(n_draws) - scratch.harmonics[place]
    out.sums[component, 1] += weight * score
    out.sums[component, 2] += weight * score * score


@inlined
def _blend(
    components: Components,
    n_tried: int,
    length: float,
    row: int,
    scratch: _Scratch,
    out: Evidence,
) -> None:
    """Average the components' α, and their posterior means, by responsibility."""
    alphas, scores, n_topics = (
        components.alphas,
        scratch.scores,
        len(components.likeness),
    )
    width, blended, least = alphas.shape[1], 0.0, 0.0
    for topic in range(n_topics):
        mean = spread(0, scores)
        for lane in range(0, n_tried, WIDTH):
            means = load(scratch.filtered, lane * n_topics + topic * WIDTH)
            mean += load(scores, lane) * means
        out.means[row, topic] = total(mean)
    for place in range(n_tried):
        least = max(least, 0.03 * scores[place])
    for place in range(n_tried):
        if scores[place] > least:
            component = scratch.tried[place]
            part = scores[place] / (components.precisions[component] + length)
            blended += part
            for lane in range(0, width, WIDTH):
                term = spread(part, scores) * load(alphas, component * width + lane)
                cell = row * width + lane
                store(out.alphas, cell, load(out.alphas, cell) + term)
    for cell in range(row * width, (row + 1) * width, WIDTH):
        store(out.alphas, cell, load(out.alphas, cell) * spread(1 / blended, scores))


@inlined
def _odds(scores: np.ndarray, start: int, peak: float) -> np.ndarray:
    return exp(maximum(load(scores, start) - spread(peak, scores), spread(-80, scores)))


@kernel
def _weigh_rows(
    rows: Rows,
    words: Words,
    components: Components,
    topic_counts: np.ndarray,
    row_alphas: np.ndarray,
    effort: Effort,
    scratch: _Scratch,
    out: Evidence,
) -> None:
    starts, columns, values, weights = rows
    alphas = components.alphas
    proportions, scores, tried = scratch.proportions, scratch.scores, scratch.tried
    width, size, n_topics = alphas.shape[1], len(scores), len(components.likeness)
    for row in range(len(starts) - 1):
        first, last, length = np.int64(starts[row]), np.int64(starts[row + 1]), 0.0
        for entry in range(first, last):
            length += values[np.uint64(entry)]
        n_words = int(min(max(length + 0.5, 1.0 * (length > 0)), effort.max_words))
        mass, prior = spread(0, scores), min(row, len(row_alphas) - 1) * width
        for lane in range(0, width, WIDTH):
            term = load(topic_counts, row * width + lane) + load(
                row_alphas, prior + lane
            )
            store(proportions, lane, term)
            mass += term
        mass = spread(1 / total(mass), scores)
        for lane in range(0, width, WIDTH):
            store(proportions, lane, load(proportions, lane) * mass)
        if n_words:
            # One order for all would bias what is learned; inference must ignore `row`.
            seed = n_words + (row if len(weights) else 0)
            _shuffle(
                values, (first, last), n_words, length / n_words, seed, scratch.order
            )
        own = words.own * min(weights[row], 1.0) if len(weights) else 0.0
        for word in range(n_words):
            entry = scratch.order[word]
            source, target = columns[entry] * width, word * width
            _tabulate(
                words, source, own * values[entry], proportions, scratch.ratios, target
            )

        if size > WIDTH:
            _rank(components, topic_counts, row, length, scratch)
        n_tried, peak, summed = np.int64(0), np.float32(_NEVER), np.float32(0)
        while n_tried < size:
            for place in range(n_tried, n_tried + WIDTH):
                tried[place] = (
                    _take_best(scratch.ranks, scratch.rank_bits)
                    if size > WIDTH
                    else place
                )
            _filter(components, n_tried, n_words, scratch)
            before, peak = peak, max(peak, largest(load(scores, n_tried)))
            odds = _odds(scores, n_tried, peak)
            summed = summed * np.exp(before - peak) + total(odds)
            store(scratch.odds, 0, odds)
            n_tried, last_half = n_tried + WIDTH, np.float32(0)
            for place in range(WIDTH // 2, WIDTH):
                last_half += scratch.odds[place]
            if last_half < effort.tail * summed and n_tried * n_topics >= effort.least:
                break
        if effort.scored:
            out.log_evidence[row] = min(length, 1) * (peak + np.log(summed)) + _plug_in(
                rows, row, words, proportions, length / max(n_words, 1), length
            )

        for lane in range(0, n_tried, WIDTH):
            store(scores, lane, _odds(scores, lane, peak) * spread(1 / summed, scores))
        weight = weights[row] if len(weights) else 0.0
        _blend(components, n_tried, length, row, scratch, out)
        # Small responsibilities are rounded at random, which keeps their sums unbiased.
        owed = (row * 0.6180339887498949) % 1 * effort.grain
        for place in range(n_tried if weight else 0):
            part = weight * scores[place]
            out.sums[tried[place], 0] += part
            if not place:
                part = weight
            elif part < effort.grain:
                owed += part
                part = effort.grain if owed >= effort.grain else 0.0
                owed -= part
            if part and tried[place] < len(alphas):
                _learn(alphas, place, n_words, part, scratch, out)
