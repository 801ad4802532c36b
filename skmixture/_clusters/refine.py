"""Leave-one-out EM with momentum, which merges and empties unsupported spikes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmixture._clusters.counts import Spikes, best_pseudocount, plain_smoothing
from skmixture._clusters.kernel import assign
from skmixture._clusters.merge import MIN_SUPPORT, closest_pairs, needless_pairs
from skmixture._clusters.smoothing import Dispersion, informative_smoothing
from skmixture._core.agglomerate import NO_PAIRS
from skmixture._core.momentum import Momentum, extrapolate
from skmixture._core.simd import padded_empty
from skmixture._data.corpus import Corpus

# The fewest parameters per word that `tol` is scaled by; float32 resolves no less.
ROUNDING = 1e-4
_FEW_PRUNED = 0.025  # of the spikes; on real text one more can always be found
_HEAVY_TAILS = 1.0  # the least pseudo-count, under a strong dispersion
_MERGE_PERIOD = 4  # passes between two looks for mergers, unless one was found


class Fit(NamedTuple):
    """Spikes, the `Dispersion` that scales their counts, and the passes to them."""

    spikes: Spikes
    dispersion: float = 0.0
    n_iter: int = 1
    converged: bool = True


class Effort(NamedTuple):
    """How long to refine, and whom to tell of each pass's objective."""

    max_iter: int
    tol: float
    progress: Callable[[float], None] = lambda objective: None


def look_ahead(
    momentum: Momentum, spikes: Spikes, previous: Spikes, objective: float
) -> Spikes:
    """Record the result of a pass, and return the start of the next."""
    restart = len(previous.sizes) != len(spikes.sizes)
    if not (coefficient := momentum.step(objective, restart=restart)):
        return spikes
    words = padded_empty(*spikes.words.shape)

    def fill(some: slice) -> np.ndarray:
        words[some] = extrapolate(spikes.words[some], previous.words[some], coefficient)
        return np.einsum("ij->j", words[some], dtype=float)

    lengths = spikes.add_up(fill)[: len(spikes.sizes)]
    sizes = extrapolate(spikes.sizes, previous.sizes, coefficient)
    return spikes._replace(words=words, lengths=lengths, sizes=sizes)


def refine(corpus: Corpus, start: Fit, effort: Effort, *, prune: bool) -> Fit:
    """Improve the spikes until a pass gains less than `tol` nats for each parameter.

    With `prune`, that pass must also have found next to no spikes to merge.
    """
    spikes, n_words, length = start.spikes, len(start.spikes.words), corpus.length
    dispersion = Dispersion(corpus.blocks, corpus, start.dispersion)
    pseudocount = best_pseudocount(spikes, n_words)
    n_parameters = min(length, spikes.table.size)
    momentum = Momentum(effort.tol * max(n_parameters, ROUNDING * length), window=2)
    ahead, pruned = spikes, False
    for n_iter in range(1, effort.max_iter + 1):
        if n_iter == 1 or pruned:
            # Very dispersed counts have heavy tails, which small spikes would chase.
            least = _HEAVY_TAILS * dispersion.strong
            smoothing = informative_smoothing(spikes, max(pseudocount, least))
        smoothing = smoothing._replace(dispersion=dispersion.value)
        stalled = momentum.stalled
        looking = prune and (stalled or pruned or n_iter % _MERGE_PERIOD == 0)
        pairs = closest_pairs(spikes) if looking else NO_PAIRS
        found = assign(corpus.blocks, ahead, smoothing, corpus.word_size, pairs)
        effort.progress(found.log_likelihood / length)

        pairs = needless_pairs(
            found, pairs, plain_smoothing(spikes, pseudocount, least=0)
        )
        # Until twins are merged, each may lack support only because of the others.
        worth = found.support if stalled and prune else found.spikes.sizes
        wanted = worth >= (MIN_SUPPORT if prune else 1e-6)
        previous, spikes = spikes, found.spikes.keep(wanted, pairs)
        pruned = len(pairs) > _FEW_PRUNED * len(wanted)
        if stalled and not pruned:
            return Fit(spikes, smoothing.dispersion, n_iter, True)
        if pruned:
            pseudocount = best_pseudocount(spikes, n_words)
        dispersion.update(spikes)
        ahead = look_ahead(momentum, spikes, previous, found.log_likelihood)
    return Fit(spikes, dispersion.value, effort.max_iter, False)
