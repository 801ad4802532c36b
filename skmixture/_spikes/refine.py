"""Leave-one-out EM with momentum, which merges and empties unsupported spikes."""

from typing import NamedTuple

import numpy as np

from skmixture._data.corpus import Corpus
from skmixture._progress import Progress
from skmixture._spikes.assign import NO_PAIRS, assign
from skmixture._spikes.counts import (
    LEAST_SMOOTHING,
    Smoothing,
    Spikes,
    best_pseudocount,
    stray_word_smoothing,
)
from skmixture._spikes.merge import MIN_CLAIM, closest_pairs, join, needless_pairs

_FLOOR = 0.1  # momentum leaves a count at least this share of its new value
_PLAIN_STEPS = 2  # before momentum sets in
_MERGE_PERIOD = 4  # passes between two looks for mergers, unless one was found
_FINAL_PASSES = 2


class Fit(NamedTuple):
    """Spikes, and the passes that led to them."""

    spikes: Spikes
    n_iter: int
    converged: bool


class Climb:
    """Nesterov's momentum for a fixed-point iteration, and the test of when to stop.

    Overlapping spikes make plain EM crawl; momentum takes about the square root of
    its number of passes. It restarts when the objective falls or a spike goes.
    """

    def __init__(self, threshold: float, patience: int) -> None:
        self.threshold, self.patience = threshold, patience
        self.best = self.latest = -np.inf
        self.idle = self.run = 0
        self.previous: Spikes | None = None

    @property
    def stalled(self) -> bool:
        """Whether the last `patience` passes gained less than the threshold."""
        return self.idle >= self.patience

    def advance(self, spikes: Spikes, objective: float) -> Spikes:
        """Record the result of a pass, and return the start of the next."""
        previous, self.previous = self.previous, spikes
        steady = previous is not None and len(previous.sizes) == len(spikes.sizes)
        self.run = (
            self.run + 1 if steady and objective > self.latest - self.threshold else 0
        )
        self.latest = objective
        if objective > self.best + self.threshold:
            self.best, self.idle = objective, 0
        else:
            self.idle += 1
        if previous is None or self.run <= _PLAIN_STEPS:
            return spikes
        momentum = (self.run - _PLAIN_STEPS) / (self.run + 1)
        words = _push(spikes.words, previous.words, momentum)
        lengths = words[:, : len(spikes.sizes)].sum(axis=0, dtype=float)
        sizes = _push(spikes.sizes, previous.sizes, momentum)
        return Spikes(words, lengths, sizes, spikes.slots)


def _push(new: np.ndarray, old: np.ndarray, momentum: float) -> np.ndarray:
    pushed = new - old
    pushed *= momentum
    pushed += new
    return np.maximum(pushed, _FLOOR * new, out=pushed)


def refine(
    corpus: Corpus, spikes: Spikes, max_iter: int, tol: float, progress: Progress
) -> Fit:
    """Improve the spikes until a pass gains less than `tol` nats for each parameter."""
    n_words, length = len(spikes.words), corpus.word_counts.sum() / corpus.word_size
    climb = Climb(tol * min(length, spikes.table.size), patience=2)
    ahead, n_iter, next_look, converged = spikes, 0, 2, False
    while n_iter < max_iter and not converged:
        n_iter += 1
        looking = n_iter >= next_look or climb.idle > 0
        pairs = closest_pairs(spikes) if looking else NO_PAIRS
        smoothing = stray_word_smoothing(ahead)
        found = assign(corpus.blocks, ahead, smoothing, corpus.word_size, pairs)
        if looking:
            pseudocount = best_pseudocount(found.spikes.table, n_words)
            pairs = needless_pairs(found, pairs, pseudocount, n_words)
            next_look = n_iter + (1 if len(pairs) else _MERGE_PERIOD)
        spikes = join(found.spikes, pairs, found.claims >= MIN_CLAIM)
        ahead = climb.advance(spikes, found.log_likelihood)
        converged = climb.stalled and not len(pairs)
        progress(found.log_likelihood / smoothing.sharpness / length)

    # The allowance for stray words finds groups, but blurs their distributions.
    smoothing = plain_smoothing(spikes)
    for _ in range(min(_FINAL_PASSES, max_iter)):
        found = assign(corpus.blocks, spikes, smoothing, corpus.word_size)
        spikes = found.spikes
    return Fit(spikes.keep(spikes.sizes > 0), n_iter, converged)


def plain_smoothing(spikes: Spikes) -> Smoothing:
    """Smooth as the likelihood asks, with no allowance for stray words."""
    n_words = len(spikes.words)
    return Smoothing(
        max(best_pseudocount(spikes.table, n_words), LEAST_SMOOTHING), n_words
    )
