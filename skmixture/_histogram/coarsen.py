"""Merging the neighbouring bins that differ least."""

import heapq
from typing import Any

import numpy as np


def merge_cost(mass: Any, width: Any, next_mass: Any, next_width: Any) -> Any:
    """Return the L1 distance between two bins and their union, α in the paper."""
    return 2 * abs(mass * next_width - next_mass * width) / (width + next_width)


def coarsen(
    edges: np.ndarray, masses: np.ndarray, most_bins: float, tolerance: float
) -> np.ndarray:
    """Drop edges, cheapest first, down to `most_bins` and on within `tolerance`.

    The tolerance bounds the total variation distance from the histogram given.
    """
    last = n_bins = masses.size
    at, below = edges.tolist(), [0.0, *masses.cumsum().tolist()]
    before, after = list(range(-1, last)), list(range(1, last + 2))

    def entry(j: int) -> tuple[float, int, int, int]:
        i, k = before[j], after[j]
        left, right = below[j] - below[i], below[k] - below[j]
        return merge_cost(left, at[j] - at[i], right, at[k] - at[j]) / 2, i, j, k

    kept = np.ones(last + 1, dtype=bool)
    queue = sorted(map(entry, range(1, last)))
    while queue:
        cost, i, j, k = heapq.heappop(queue)
        if not kept[j] or (i, k) != (before[j], after[j]):
            continue
        tolerance -= cost
        if n_bins <= most_bins and tolerance <= 0:
            break
        kept[j], after[i], before[k] = False, k, i
        n_bins -= 1
        for neighbour in (i, k):
            if 0 < neighbour < last:
                heapq.heappush(queue, entry(neighbour))
    return edges[kept]
