"""Weighted k-means in float32, for placing starts and atoms."""

import numpy as np
from scipy import sparse

_CHUNK = 2**18  # distances held at once


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the centre nearest to each point."""
    offsets = np.einsum("ij,ij->i", centres, centres) / 2
    step = _CHUNK // len(centres) + 1
    labels = np.empty(len(points), np.intp)
    for start in range(0, len(points), step):
        closeness = points[start : start + step] @ centres.T
        closeness -= offsets
        closeness.argmax(axis=1, out=labels[start : start + step])
    return labels


def cell_means(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the weight of each label that has any weight."""
    masses = np.bincount(labels, weights)
    members = sparse.csc_array(
        (weights, labels, np.arange(len(labels) + 1)), shape=(len(masses), len(labels))
    )
    filled = masses > 0
    return (members @ points)[filled] / masses[filled, None], masses[filled]


def spread_centres(
    points: np.ndarray,
    weights: np.ndarray,
    max_centres: int,
    radius: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Pick rows as k-means++ does, stopping once every point is within `radius`."""
    norms = np.einsum("ij,ij->i", points, points)
    gaps = np.full(len(points), np.inf)
    chosen = np.array([weights.argmax()])
    fresh = chosen
    while True:
        distances = norms[fresh, None] - 2 * points[fresh] @ points.T
        gaps = np.minimum(gaps, distances.min(axis=0) + norms)
        gaps[fresh] = 0
        (open_,) = np.nonzero(gaps > max(radius**2, 1e-6 * norms.max()))
        # A fifth more at each round keeps the rounds few and the picks apart.
        size = min(1 + len(chosen) // 5, max_centres - len(chosen), len(open_))
        if not size:
            return chosen
        waits = rng.exponential(size=len(open_)) / (weights[open_] * gaps[open_])
        fresh = open_[np.argpartition(waits, size - 1)[:size]]
        chosen = np.append(chosen, fresh)


def cluster(
    points: np.ndarray,
    weights: np.ndarray,
    max_centres: int,
    radius: float,
    rng: np.random.Generator,
    n_iter: int = 2,
) -> np.ndarray:
    """Label the points with at most `max_centres` cells, no finer than `radius`."""
    points = points.astype(np.float32)
    centres = points[spread_centres(points, weights, max_centres, radius, rng)]
    labels = nearest(points, centres)
    for _ in range(n_iter):
        centres = cell_means(points, weights, labels)[0].astype(np.float32)
        labels = nearest(points, centres)
    return labels
