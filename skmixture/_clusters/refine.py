"""Leave-one-out EM with momentum, which merges and empties unsupported spikes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmixture._clusters.counts import (
    Spikes,
    best_pseudocount,
    plain_smoothing,
    stray_word_smoothing,
)
from skmixture._clusters.kernel import NO_PAIRS, assign
from skmixture._clusters.merge import (
    MIN_SUPPORT,
    closest_pairs,
    join,
    needless_pairs,
    vague_spikes,
)
from skmixture._data.corpus import Corpus

# The fewest parameters per word that `tol` is scaled by; float32 resolves no less.
ROUNDING = 1e-4
_NOISE = 1e-6  # float32's relative error in the objective
_FLOOR = 0.1  # momentum leaves a count at least this share of its new value
_FEW_PRUNED = 0.025  # of the spikes; on real text one more can always be found
_PLAIN_STEPS = 2  # before momentum sets in
_MERGE_PERIOD = 4  # passes between two looks for mergers, unless one was found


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

    def __init__(self, threshold: float, window: int) -> None:
        self.threshold, self.window = threshold, window
        self.objectives: list[float] = []
        self.run = 0
        self.previous: Spikes | None = None

    @property
    def stalled(self) -> bool:
        """Whether the last `window` passes moved less than the threshold, on average.

        A fall counts too: leaving out lowers the objective of an overfitted start.
        """
        if len(self.objectives) <= self.window:
            return False
        change = self.objectives[-1] - self.objectives[-1 - self.window]
        return abs(change) <= self.threshold * self.window

    def advance(self, spikes: Spikes, objective: float) -> Spikes:
        """Record the result of a pass, and return the start of the next."""
        previous, self.previous = self.previous, spikes
        self.objectives.append(objective)
        if (
            previous is None
            or len(previous.sizes) != len(spikes.sizes)
            or objective < self.objectives[-2] - _NOISE * abs(objective)
        ):
            self.run = 0
            return spikes
        self.run += 1
        if self.run <= _PLAIN_STEPS:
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
    corpus: Corpus,
    spikes: Spikes,
    max_iter: int,
    tol: float,
    progress: Callable[[float], None],
) -> Fit:
    """Improve the spikes until a pass gains less than `tol` nats for each parameter.

    The allowance for stray words finds groups but blurs their distributions, so the
    last passes go without it. They end with the first that removes next to no spikes.
    """
    n_words, length = len(spikes.words), corpus.length
    pseudocount = best_pseudocount(spikes, n_words)
    n_parameters = min(length, spikes.table.size)
    climb = Climb(tol * max(n_parameters, ROUNDING * length), window=2)
    ahead, pruned, finishing = spikes, False, False
    for n_iter in range(1, max_iter + 1):
        looking = pruned or n_iter % _MERGE_PERIOD == 0
        if not finishing and not pruned and climb.stalled:
            finishing = looking = True
        if finishing or n_iter == max_iter:
            ahead = spikes
            smoothing = plain_smoothing(spikes, pseudocount)
        else:
            smoothing = stray_word_smoothing(ahead, pseudocount)
        pairs = closest_pairs(spikes) if looking else NO_PAIRS
        found = assign(corpus.blocks, ahead, smoothing, corpus.word_size, pairs)
        objective = found.log_likelihood / smoothing.sharpness
        progress(objective / length)

        pairs = needless_pairs(
            found, pairs, plain_smoothing(spikes, pseudocount, least=0)
        )
        vague = vague_spikes(found) & finishing
        spikes = join(found.spikes, pairs, (found.support >= MIN_SUPPORT) & ~vague)
        pruned = len(pairs) + vague.sum() > _FEW_PRUNED * len(vague)
        if finishing and not pruned:
            return Fit(spikes, n_iter, True)
        if pruned:
            pseudocount = best_pseudocount(spikes, n_words)
        ahead = climb.advance(spikes, objective)
    return Fit(spikes, max_iter, False)
