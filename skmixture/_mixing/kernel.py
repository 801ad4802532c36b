"""The evidence that a row gives for each Dirichlet of a mixture, word by word.

Under Dirichlet(a), a word has the probability Σ_k a_k φ_k / Σ a. The posterior after
it is replaced by the Dirichlet of the same mean and total variance, which then predicts
the next word; the product of the predictions is the evidence (assumed-density
filtering, Minka and Lafferty 2002). Each lane of a vector filters under a component of
its own. Components are tried in the order of their likeness to the row, until further
ones add next to nothing. The topics that a row hardly uses are pooled into one, since
a Dirichlet's sums are Dirichlet too.
"""

from typing import NamedTuple, Self

import numpy as np

from skmixture._core.jit import bare_kernel, inlined
from skmixture._core.simd import (
    WIDTH,
    below,
    exp,
    largest,
    load,
    log,
    maximum,
    minimum,
    padded_zeros,
    spread,
    store,
    total,
)
from skmixture._mixing.tables import NEVER, Components, Effort, Evidence, Rows, Words

_POOLED = 3e-4  # of a row's counts; a topic with less joins the pool
_INDEX_BITS = 2**12 - 1
_TAKEN = -(2.0**110)  # under every rank, and its last bits are a valid index
_LATER_HALF = (np.arange(WIDTH) >= WIDTH / 2).astype(np.float32)


class Scratch(NamedTuple):
    """`ratios` has a column after those of the topics, which is that of the pool."""

    shares: np.ndarray  # a row's proportions, and below them those in the pool
    topics: np.ndarray  # the columns of `ratios` that are filtered
    ratios: np.ndarray  # filtered words x topics: φ over the word's probability
    order: np.ndarray  # the nonzero behind each of those
    ranks: np.ndarray
    rank_bits: np.ndarray  # the same memory, as integers
    tried: np.ndarray
    filtered: np.ndarray  # a, for each group of lanes, topic and lane
    inverses: np.ndarray  # (what is left of α in a) / Σ a φ, by group, word and lane
    scores: np.ndarray  # for each component tried, its log-evidence
    harmonics: np.ndarray  # and the draws that it expected
    later: np.ndarray  # 1 in the later half of a vector

    @classmethod
    def of(cls, width: int, size: int, n_words: int) -> Self:
        """Make room for padded numbers of topics and components."""

        def floats(length: int) -> np.ndarray:
            return np.empty(length, np.float32)

        ranks = floats(size + 1)
        return cls(
            padded_zeros(2, width, np.float32),
            np.empty(width + 1, np.uint64),
            padded_zeros(n_words + 1, width + 1, np.float32),
            np.empty(n_words, np.int64),
            ranks,
            ranks.view(np.int32),
            np.arange(size, dtype=np.int64),
            padded_zeros(width + 1, size, np.float32).ravel(),
            floats(size * n_words),
            floats(size),
            floats(size),
            _LATER_HALF,
        )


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
def _pool(
    topic_counts: np.ndarray,
    row: int,
    alphas: np.ndarray,
    n_topics: int,
    scratch: Scratch,
) -> int:
    """Write a row's shares, list its topics and then the pool, and count the first."""
    shares, width = scratch.shares, alphas.shape[1]
    prior, size = minimum(row, len(alphas) - 1) * width, 0
    length = mass = in_pool = spread(0, shares)
    for lane in range(0, width, WIDTH):
        count = load(topic_counts, row * width + lane)
        share = count + load(alphas, prior + lane)
        store(shares, lane, share)
        store(shares, width + lane, share)
        length, mass = length + count, mass + share
    least = total(length) * np.float32(_POOLED)
    for topic in range(n_topics):
        used = topic_counts[row, topic] >= least
        scratch.topics[np.uint64(size)] = topic
        shares[1, topic] *= np.float32(not used)
        size += used
    scratch.topics[size] = width
    for lane in range(0, width, WIDTH):
        in_pool += load(shares, width + lane)
    for lane in range(0, 2 * width, WIDTH):
        whole = total(mass if lane < width else in_pool) + np.float32(1e-30)
        store(shares, lane, load(shares, lane) / spread(whole, shares))
    return size


@inlined
def _tabulate(
    words: Words, word: int, own: float, place: int, scratch: Scratch
) -> None:
    """Write a word's probabilities, its row left out, over that under the shares."""
    (counts, scale, prior, _), shares, ratios = words, scratch.shares, scratch.ratios
    width, zero = len(scale), spread(0, scale)
    start, terms, in_pool = place * ratios.shape[1], zero, zero
    for lane in range(0, width, WIDTH):
        term = load(counts, word * width + lane) + spread(prior, scale)
        store(ratios, start + lane, term * load(scale, lane))
        terms += term * load(scale, lane) * load(shares, lane)
    normaliser = spread(np.float32(1) / total(terms), scale)
    for lane in range(0, width, WIDTH):
        mine = load(ratios, start + lane) * load(shares, lane) * spread(own, scale)
        rest = maximum(load(counts, word * width + lane) - mine * normaliser, zero)
        term = (rest + spread(prior, scale)) * load(scale, lane) * normaliser
        store(ratios, start + lane, term)
        in_pool += term * load(shares, width + lane)
    ratios[place, width] = total(in_pool)


@inlined
def _rank(
    components: Components,
    topic_counts: np.ndarray,
    row: int,
    n_used: int,
    scratch: Scratch,
) -> None:
    """Score the components by the row's topic counts."""
    likeness, ranks, bits = components.likeness, scratch.ranks, scratch.rank_bits
    size = likeness.shape[1]
    for lane in range(0, size, WIDTH):
        store(ranks, lane, load(components.log_weights, lane))
    for place in range(n_used):
        topic = np.int64(scratch.topics[place])
        count = topic_counts[row, topic]
        # A topic's further words say less and less of its α.
        weight = spread(count / np.sqrt(np.float32(1) + count * np.float32(0.5)), ranks)
        for lane in range(0, size, WIDTH):
            term = weight * load(likeness, topic * size + lane)
            store(ranks, lane, load(ranks, lane) + term)
    ranks[0], ranks[size] = 1e20, 1e30  # the first to try, and the last taken
    # With its index in the last bits of a score, a maximum finds both.
    for component in range(size):
        bits[component] = (bits[component] & ~_INDEX_BITS) | component


@inlined
def _take_best(start: int, scratch: Scratch) -> None:
    """List the best components that are left, in a vector of `tried`."""
    ranks, size = scratch.ranks, len(scratch.tried)
    never = spread(_TAKEN, ranks)
    for place in range(start, start + WIDTH):
        last, peaks = spread(ranks[size], ranks), never
        for lane in range(0, size, WIDTH):
            peaks = maximum(peaks, below(load(ranks, lane), last, never))
        ranks[size] = largest(peaks)
        scratch.tried[place] = scratch.rank_bits[size] & _INDEX_BITS


@inlined
def _filter(
    components: Components, start: int, n_words: int, n_used: int, scratch: Scratch
) -> None:
    """Run the words past the `WIDTH` components of `tried[start:]`."""
    alphas, precisions, log_weights, _ = components
    ratios, filtered, scores = scratch.ratios, scratch.filtered, scratch.scores
    topics, n_topics = scratch.topics, n_used + 1
    group = start * n_topics
    for place in range(WIDTH):
        component = scratch.tried[start + place]
        scores[start + place] = log_weights[np.uint64(component)]
        kind = np.uint64(minimum(component, len(alphas) - 1))
        scratch.harmonics[start + place] = precisions[kind]
        for topic in range(n_used):
            alpha = alphas[kind, topics[topic]]
            filtered[np.uint64(group + topic * WIDTH + place)] = alpha
    zero, one = spread(0, scores), spread(1, scores)
    low, high = spread(1e-12, scores), spread(1e12, scores)
    first, score = load(scratch.harmonics, start), load(scores, start)
    rest, squares = first, zero
    for topic in range(n_used):
        a = load(filtered, group + topic * WIDTH)
        rest, squares = rest - a, squares + a * a
    rest = maximum(rest, zero)
    store(filtered, group + n_used * WIDTH, rest)
    precision, squares = first, squares + rest * rest
    shrink, rise, shrunk, harmonic, product = one, zero, one, zero, one
    for word in range(n_words):
        # One loop takes in the word before, and weighs this one.
        normaliser = purity = overlap = zero
        before = np.uint64(maximum(word - 1, 0))
        for topic in range(n_topics):
            a = load(filtered, group + topic * WIDTH)
            a = a * (shrink + rise * spread(ratios[before, topics[topic]], scores))
            store(filtered, group + topic * WIDTH, a)
            term = a * spread(ratios[word, topics[topic]], scores)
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
    last = np.uint64(maximum(n_words - 1, 0))
    rise, shrink = rise / precision, shrink / precision
    for topic in range(n_topics):
        factor = shrink + rise * spread(ratios[last, topics[topic]], scores)
        cell = group + topic * WIDTH
        store(filtered, cell, load(filtered, cell) * factor)
    store(scores, start, score)
    store(scratch.harmonics, start, harmonic * first)


@inlined
def _learn(
    alphas: np.ndarray,
    place: int,
    n_words: int,
    weight: float,
    scratch: Scratch,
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
            ratios = load(scratch.ratios, word * (width + WIDTH) + lane)
            draws += spread(inverse, alphas) * ratios
        cell = component * width + lane
        draws = draws * load(alphas, cell)
        n_draws += draws
        store(out.draws, cell, load(out.draws, cell) + draws * spread(weight, alphas))
    score = total(n_draws) - scratch.harmonics[place]
    out.sums[component, 1] += weight * score
    out.sums[component, 2] += weight * score * score


@inlined
def _mean(place: int, n_used: int, n_tried: int, scratch: Scratch) -> float:
    """Return the posterior mean of `topics[place]`."""
    mean = spread(0, scratch.scores)
    for lane in range(0, n_tried, WIDTH):
        a = load(scratch.filtered, lane * (n_used + 1) + place * WIDTH)
        mean += load(scratch.scores, lane) * a
    return total(mean)


@inlined
def _blend(
    components: Components,
    n_tried: int,
    n_used: int,
    length: float,
    row: int,
    scratch: Scratch,
    out: Evidence,
) -> None:
    """Average the components' α, and their posterior means, by responsibility."""
    alphas, scores, means = components.alphas, scratch.scores, out.means
    width, blended, least = alphas.shape[1], 0.0, 0.0
    for place in range(n_tried):
        least = maximum(least, 0.03 * scores[place])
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
        blend = load(out.alphas, cell) * spread(1 / blended, scores)
        store(out.alphas, cell, blend)
        store(means, cell, blend)
    # The pool's mean is shared out as the blend is.
    for place in range(n_used):
        means[row, scratch.topics[place]] = 0
    in_pool = spread(1e-30, scores)
    for cell in range(row * width, (row + 1) * width, WIDTH):
        in_pool += load(means, cell)
    factor = spread(_mean(n_used, n_used, n_tried, scratch) / total(in_pool), scores)
    for cell in range(row * width, (row + 1) * width, WIDTH):
        store(means, cell, load(means, cell) * factor)
    for place in range(n_used):
        means[row, scratch.topics[place]] = _mean(place, n_used, n_tried, scratch)


@inlined
def _odds(scores: np.ndarray, start: int, peak: float) -> np.ndarray:
    return exp(maximum(load(scores, start) - spread(peak, scores), spread(-80, scores)))


@bare_kernel
def weigh_rows(
    rows: Rows,
    words: Words,
    components: Components,
    topic_counts: np.ndarray,
    row_alphas: np.ndarray,
    effort: Effort,
    scratch: Scratch,
    out: Evidence,
) -> None:
    """Fill `out`, with the evidence over the likelihood at each row's shares."""
    starts, columns, values, weights = rows
    alphas = components.alphas
    scores, tried = scratch.scores, scratch.tried
    size, n_topics = len(scores), len(components.likeness)
    for row in range(len(starts) - 1):
        first, last, length = np.int64(starts[row]), np.int64(starts[row + 1]), 0.0
        for entry in range(first, last):
            length += values[np.uint64(entry)]
        rounded = maximum(length + 0.5, 1.0 * (length > 0))
        n_words = int(minimum(rounded, effort.max_words))
        n_used = _pool(topic_counts, row, row_alphas, n_topics, scratch)
        if n_words:
            # One order for all would bias what is learned; inference must ignore `row`.
            seed = n_words + (row if len(weights) else 0)
            _shuffle(
                values, (first, last), n_words, length / n_words, seed, scratch.order
            )
        own = words.own * minimum(weights[row], 1.0) if len(weights) else 0.0
        for word in range(n_words):
            entry = scratch.order[word]
            _tabulate(words, columns[entry], own * values[entry], word, scratch)

        if size > WIDTH:
            _rank(components, topic_counts, row, n_used, scratch)
        n_tried, peak, summed = np.int64(0), np.float32(NEVER), np.float32(0)
        while n_tried < size:
            if size > WIDTH:
                _take_best(n_tried, scratch)
            _filter(components, n_tried, n_words, n_used, scratch)
            before, peak = peak, maximum(peak, largest(load(scores, n_tried)))
            odds = _odds(scores, n_tried, peak)
            summed = summed * np.exp(before - peak) + total(odds)
            n_tried, last_half = n_tried + WIDTH, total(odds * load(scratch.later, 0))
            if last_half < effort.tail * summed and n_tried * n_topics >= effort.least:
                break
        out.log_evidence[row] = minimum(length, 1) * (peak + np.log(summed))

        for lane in range(0, n_tried, WIDTH):
            store(scores, lane, _odds(scores, lane, peak) * spread(1 / summed, scores))
        weight = weights[row] if len(weights) else 0.0
        _blend(components, n_tried, n_used, length, row, scratch, out)
        # Small responsibilities are rounded at random, which keeps their sums unbiased.
        owed = (row * 0x9E3779B9 & 0xFFFFFFFF) * (effort.grain / 2**32)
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
