"""Weighted k-means in float32, for placing starts and atoms."""

import numpy as np
from scipy import sparse

from skmixture._core.threads import ThreadMap, serial_map

_CHUNK = 2**18  # distances in one task
_READING = 12  # a point costs as much as so many distances


def _chunks(n_points: int, n_centres: int) -> list[slice]:
    step = _CHUNK // (n_centres + _READING) + 1
    return [slice(start, start + step) for start in range(0, n_points, step)]


def nearest(
    points: np.ndarray, centres: np.ndarray, thread_map: ThreadMap = serial_map
) -> np.ndarray:
    """Return the index of the centre nearest to each point."""
    offsets = np.einsum("ij,ij->i", centres, centres) / 2

    def label(some: slice) -> np.ndarray:
        closeness = points[some] @ centres.T
        closeness -= offsets
        return closeness.argmax(axis=1)

    return np.concatenate(thread_map(label, _chunks(len(points), len(centres))))


def cell_means(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the weight of each label that has any weight."""
    masses = np.bincount(labels, weights)
    shares = (weights / np.maximum(masses, 1e-300)[labels]).astype(points.dtype)
    members = sparse.csc_array(
        (shares, labels, np.arange(len(labels) + 1)), shape=(len(masses), len(labels))
    )
    return (members @ points)[masses > 0], masses[masses > 0]


def spread_centres(
    points: np.ndarray,
    weights: np.ndarray,
    max_centres: int,
    radius: float,
    rng: np.random.Generator,
    thread_map: ThreadMap = serial_map,
) -> np.ndarray:
    """Pick rows as k-means++ does, stopping once every point is within `radius`."""
    norms = np.einsum("ij,ij->i", points, points)
    gaps = np.full(len(points), np.inf)
    chosen = np.array([weights.argmax()])
    fresh, least = chosen, max(radius**2, 1e-6 * norms.max())

    def close_in(some: slice) -> None:
        distances = -2 * points[fresh] @ points[some].T
        distances += norms[fresh, None]
        np.minimum(gaps[some], distances.min(axis=0) + norms[some], out=gaps[some])

    while True:
        thread_map(close_in, _chunks(len(points), len(fresh)))
        gaps[fresh] = 0
        (open_,) = np.nonzero(gaps > least)
        # A fifth more at each round keeps the rounds few and the picks apart.
        size = min(1 + len(chosen) // 5, max_centres - len(chosen), len(open_))
        if not size:
            return chosen
        waits = rng.standard_exponential(len(open_)) / (weights * gaps)[open_]
        fresh = open_[np.argpartition(waits, size - 1)[:size]]
        chosen = np.append(chosen, fresh)


def cluster(
    points: np.ndarray,
    weights: np.ndarray,
    max_centres: int,
    radius: float,
    rng: np.random.Generator,
    n_iter: int = 2,
    thread_map: ThreadMap = serial_map,
) -> np.ndarray:
    """Label the points with at most `max_centres` cells, no finer than `radius`."""
    points = np.asarray(points, np.float32)
    centres = points[
        spread_centres(points, weights, max_centres, radius, rng, thread_map)
    ]
    labels = nearest(points, centres, thread_map)
    for _ in range(n_iter):
        centres = cell_means(points, weights, labels)[0]
        labels = nearest(points, centres, thread_map)
    return labels
