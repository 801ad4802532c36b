"""The algorithm of Chan, Diakonikolas, Servedio and Sun (2014), section 3."""

import itertools
import math

import numpy as np

from skmixture._core.jit import kernel
from skmixture._histogram.coarsen import merge_cost
from skmixture._histogram.tally import Tally, bin_masses, locate

_HELD_OUT = 0.25
_FEWEST_TO_SPLIT = 16
_COARSEST = 0.5


def merge_edges(tally: Tally, n_pieces: int, epsilon: float) -> np.ndarray:
    """Learn a histogram at ε, 2ε, 4ε…, and keep the best on held-out data (§3.2).

    No method reaches an ε below √(k/n), so a smaller one is raised to that.
    """
    n = tally.n_effective
    epsilon = min(max(epsilon, math.sqrt(n_pieces / n)), _COARSEST)
    if n < _FEWEST_TO_SPLIT:
        return learn_small_opt(tally, n_pieces, epsilon)
    training, held_out = _split(tally)
    n_guesses = 1 + int(math.log2(_COARSEST / epsilon))
    candidates = [
        learn_small_opt(training, n_pieces, epsilon * 2**doublings)
        for doublings in reversed(range(n_guesses))
    ]
    histograms = [(edges, bin_masses(training, edges)) for edges in candidates]
    return candidates[scheffe_winner(histograms, held_out)]


def learn_small_opt(tally: Tally, n_pieces: int, epsilon: float) -> np.ndarray:
    """Run Learn-WB-small-opt-k-histogram (§3.1), with heavy atoms set aside (§3.3)."""
    fine_epsilon = epsilon / max(1.0, math.log2(1 / epsilon))
    threshold = fine_epsilon / (2 * n_pieces)
    total, last = tally.below[-1], 2 * tally.values.size - 1

    n_intervals = min(math.ceil(3 / threshold), last)
    levels = np.linspace(0, total, n_intervals + 1)[1:-1]
    equal_mass = 2 * (tally.below.searchsorted(levels, side="right") - 1)
    least_atom = max(threshold * total, 1.5 * tally.unit)
    atoms = 2 * np.flatnonzero(np.diff(tally.below) >= least_atom)
    cuts = np.sort(np.concatenate(([0, last], equal_mass, atoms, atoms + 1)))

    cuts, edges, below = locate(tally, cuts)
    below /= below[-1]
    frozen = np.zeros(edges.size - 1, dtype=bool)
    frozen[cuts[1:-1].searchsorted(atoms, side="right")] = True
    for _ in range(math.ceil(math.log2(1 / fine_epsilon))):
        masses, widths = np.diff(below), np.diff(edges)
        costs = merge_cost(masses[:-1], widths[:-1], masses[1:], widths[1:])
        differ = (costs > threshold) & ~frozen[:-1] & ~frozen[1:]
        frozen[:-1] |= differ
        frozen[1:] |= differ
        kept = _pair_up(frozen)
        edges, below, frozen = edges[kept], below[kept], frozen[kept[:-1]]
    return edges


@kernel
def _pair_up(frozen: np.ndarray) -> np.ndarray:
    """Step 4(c): pair unfrozen neighbours, freeze the odd ones; mask the edges kept."""
    kept = np.ones(frozen.size + 1, np.bool_)
    i = 0
    while i < frozen.size:
        if i + 1 < frozen.size and not frozen[i] and not frozen[i + 1]:
            kept[i + 1] = False
            i += 2
        else:
            frozen[i] = True
            i += 1
    return kept


def _split(tally: Tally) -> tuple[Tally, Tally]:
    """Deal the observations into a training and a held-out part, reproducibly."""
    masses = np.diff(tally.below)
    copies = np.rint(np.clip(masses / tally.unit, 1, 1e18)).astype(np.int64)
    held = np.random.default_rng(0).binomial(copies, _HELD_OUT)
    below = np.concatenate(([0.0], np.cumsum(masses * (held / copies))))
    if not 0 < below[-1] < tally.below[-1]:
        return tally, tally
    rest = np.maximum.accumulate(
        tally.below - below
    )  # rounding must not undo the order
    return tally._replace(below=rest), tally._replace(below=below)


def scheffe_winner(
    histograms: list[tuple[np.ndarray, np.ndarray]], sample: Tally
) -> int:
    """Return the index of the (edges, masses) that wins most contests; ties go first.

    In a contest, the winner is the one that better predicts the sample's mass on the
    set where the first density is above the second.
    """
    edges = np.unique(np.concatenate([own for own, _ in histograms]))
    observed = bin_masses(sample, edges)
    predicted = [
        np.diff(np.interp(edges, own, np.concatenate(([0.0], masses.cumsum()))))
        for own, masses in histograms
    ]
    wins = np.zeros(len(histograms))
    for a, b in itertools.combinations(range(len(histograms)), 2):
        above = predicted[a] > predicted[b] * (1 + 1e-9)
        error_a, error_b = (abs((predicted[i] - observed)[above].sum()) for i in (a, b))
        wins[a if error_a <= error_b else b] += 1
    return int(wins.argmax())
