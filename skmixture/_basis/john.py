"""The John ellipsoid and its axis cut (LRSS Reduction 1)."""

import numpy as np

from skmixture._basis.subspace import Subspace
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

_CHUNK = 2**20


def john_ellipsoid(
    faces: np.ndarray, tolerance: float = 0.1, max_iter: int = 100
) -> np.ndarray:
    """Find the largest ellipsoid inside the polytope P = {z : |faces @ z| <= 1}.

    Returns M = Σ wᵢ aᵢ aᵢᵀ with Σ wᵢ = k. The ellipsoid is E = {z : zᵀ M z <= 1}.
    P ⊆ √k E holds exactly, and E ⊆ P up to a factor √(1 + tolerance).
    """
    n_faces, rank = faces.shape
    weights = np.full(n_faces, rank / n_faces)
    active = np.arange(n_faces)
    for _ in range(max_iter):
        touching = faces[active]
        shape = (touching.T * weights[active].astype(faces.dtype)) @ touching
        leverage = _leverage(touching, shape)
        if leverage.max() <= 1 + tolerance:
            breached = _leverage(faces, shape) > 1 + tolerance
            if not breached.any():
                break
            weights[breached] = np.maximum(weights[breached], 0.01)
            active = np.union1d(active, np.flatnonzero(breached))
            weights[active] *= rank / weights[active].sum()
            continue
        weights[active] *= leverage
        # Faces far from the ellipsoid are set aside until the check above.
        active = active[weights[active] > 0.02 * weights[active].mean()]
        weights[active] *= rank / weights[active].sum()
    return shape.astype(float)


def _leverage(faces: np.ndarray, shape: np.ndarray) -> np.ndarray:
    sizes, axes = np.linalg.eigh(shape.astype(float))
    root = axes / np.sqrt(np.maximum(sizes, 1e-9 * sizes[-1]))
    whitened = faces @ root.astype(faces.dtype)
    return np.einsum("ij,ij->i", whitened, whitened)


def box_size(faces: np.ndarray, sample: Block, epsilon: float) -> float:
    """Return the C of the smallest box that holds 1 - ε of the projected sample."""
    points = (sample.counts @ faces) / row_sums(sample.counts)[:, None]
    step = _CHUNK // len(points) + 1
    points = points.astype(faces.dtype)
    reach = np.max(
        [
            np.abs(faces[start : start + step] @ points.T).max(axis=0)
            for start in range(0, len(faces), step)
        ],
        axis=0,
    )
    quantile = np.quantile(
        reach, 1 - epsilon, weights=sample.weights, method="inverted_cdf"
    )
    return max(1.0, float(quantile))


def spherical_basis(
    subspace: Subspace, sample: Block, epsilon: float
) -> tuple[np.ndarray, float]:
    """Keep the axes of √k E that are at least ε long, and measure their distortion.

    They come longest first, as orthonormal columns like `Subspace.vectors`.
    Lengths are in the isotropic space, times √n, where they bound L1 distances.
    The box is |xᵢ| <= C copiesᵢ.
    """
    faces = subspace.projector.astype(np.float32)
    curvatures, directions = np.linalg.eigh(john_ellipsoid(faces))
    size = box_size(faces, sample, epsilon)
    long = len(curvatures) * size**2 >= epsilon**2 * curvatures
    axes = subspace.vectors @ directions[:, : max(1, long.sum())]
    axes *= np.where(axes.max(axis=0) >= -axes.min(axis=0), 1, -1)
    distortion = np.sqrt((np.einsum("ij,ij->i", axes, axes) / subspace.copies).max())
    return axes, float(distortion)
