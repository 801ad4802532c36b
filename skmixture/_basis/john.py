"""The John ellipsoid and its axis cut (LRSS Reduction 1)."""

import numpy as np

from skmixture._basis.subspace import Subspace, whitener
from skmixture._core.tall import ranges, times, total_by_ranges
from skmixture._core.threads import ThreadMap, serial_map
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums


def john_ellipsoid(
    faces: np.ndarray,
    tolerance: float = 0.1,
    max_iter: int = 100,
    thread_map: ThreadMap = serial_map,
) -> np.ndarray:
    """Find the largest ellipsoid inside the polytope P = {z : |faces @ z| <= 1}.

    Returns M = Σ wᵢ aᵢ aᵢᵀ with Σ wᵢ = k. The ellipsoid is E = {z : zᵀ M z <= 1}.
    P ⊆ √k E holds exactly, and E ⊆ P up to a factor √(1 + tolerance).
    """
    n_faces, rank = faces.shape
    weights = np.ones(n_faces)
    active = np.arange(n_faces)
    for _ in range(max_iter):
        weights[active] *= rank / weights[active].sum()
        touching = faces if len(active) == n_faces else faces.take(active, axis=0)
        shape = _shape(touching, weights[active].astype(faces.dtype), thread_map)
        root = whitener(shape, 1e-9).astype(faces.dtype)
        leverage = _leverage(touching, root, thread_map)
        if leverage.max() > 1 + tolerance:
            weights[active] *= leverage
            # Faces far from the ellipsoid are set aside until the check below.
            active = active[weights[active] > 0.02 * weights[active].mean()]
            continue
        breached = _leverage(faces, root, thread_map) > 1 + tolerance
        if not breached.any():
            break
        weights[breached] = np.maximum(weights[breached], 0.01)
        breached[active] = True
        active = np.flatnonzero(breached)
    return shape


def _shape(faces: np.ndarray, weights: np.ndarray, thread_map: ThreadMap) -> np.ndarray:
    return total_by_ranges(
        lambda some: (faces[some].T * weights[some]) @ faces[some], faces, thread_map
    ).astype(float)


def _leverage(faces: np.ndarray, root: np.ndarray, thread_map: ThreadMap) -> np.ndarray:
    def measure(some: slice) -> np.ndarray:
        whitened = faces[some] @ root
        return np.einsum("ij,ij->i", whitened, whitened)

    return np.concatenate(thread_map(measure, ranges(faces)))


def box_size(
    faces: np.ndarray, sample: Block, epsilon: float, thread_map: ThreadMap
) -> float:
    """Return the C of the smallest box that holds 1 - ε of the projected sample."""
    points = sample.counts.astype(faces.dtype) @ faces
    reach = thread_map(
        lambda some: np.abs(faces[some] @ points.T).max(axis=0), ranges(faces)
    )
    reach = np.max(reach, axis=0) / row_sums(sample.counts)
    quantile = np.quantile(
        reach, 1 - epsilon, weights=sample.weights, method="inverted_cdf"
    )
    return max(1.0, float(quantile))


def spherical_basis(
    subspace: Subspace, sample: Block, epsilon: float, thread_map: ThreadMap
) -> tuple[np.ndarray, float]:
    """Keep the axes of √k E that are at least ε long, and measure their distortion.

    They come longest first, as orthonormal columns like `Subspace.vectors`.
    Lengths are in the isotropic space, times √n, where they bound L1 distances.
    The box is |xᵢ| <= C copiesᵢ.
    """
    faces = subspace.projector
    shape = john_ellipsoid(faces, thread_map=thread_map)
    curvatures, directions = np.linalg.eigh(shape)
    needed = epsilon * np.sqrt(np.maximum(curvatures, 0) / len(curvatures))
    long = needed <= 1  # the box is no smaller
    if not long.all():
        long = needed <= box_size(faces, sample, epsilon, thread_map)
    axes = times(subspace.vectors, directions[:, : max(1, long.sum())], thread_map)

    def survey(some: slice) -> tuple:
        part = axes[some]
        squares = np.einsum("ij,ij->i", part, part, dtype=float) / subspace.copies[some]
        return part.max(axis=0), part.min(axis=0), squares.max()

    highs, lows, squares = zip(*thread_map(survey, ranges(axes)), strict=True)
    axes *= np.where(np.max(highs, 0) >= -np.min(lows, 0), np.float32(1), -1)
    return axes, float(np.sqrt(max(squares)))
