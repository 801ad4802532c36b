"""Topics read off the subspace, as words x topics tables of each word's shares."""

import numpy as np

from skmixture._basis.subspace import Subspace

_ROTATION_WORDS, _ROTATION_STEPS = 4000, 15
_SOFTENING = 0.05  # of each word is spread evenly, since EM is slow to leave a zero


def _extreme_rows(points: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Pick rows by successive projection, and return their orthonormal basis too."""
    rank = points.shape[1]
    residuals = np.einsum("ij,ij->i", points, points)
    picked, axes = [], np.zeros((rank, rank), points.dtype)
    for step in range(rank):
        picked.append(int(residuals.argmax()))
        axis = points[picked[-1]] - (axes @ points[picked[-1]]) @ axes
        axes[step] = axis / max(np.linalg.norm(axis), 1e-20)
        residuals -= (points @ axes[step]) ** 2
    return picked, axes.T


def _normalise(loadings: np.ndarray) -> np.ndarray:
    loadings += 1e-12
    loadings /= loadings.sum(axis=1, keepdims=True)
    return loadings


def anchor_shares(subspace: Subspace, rank: int, frequencies: np.ndarray) -> np.ndarray:
    """Express each word in the words at the corners of the simplex that they fill."""
    roots = np.sqrt(subspace.copies)
    points = (
        subspace.vectors[:, :rank] * (roots / np.maximum(frequencies, 1e-30))[:, None]
    )
    trust = frequencies**1.25 / subspace.copies  # rare words are mostly noise
    corners, _ = _extreme_rows(points * trust[:, None])
    return _normalise(np.maximum(points @ np.linalg.pinv(points[corners]), 0))


def rotated_shares(vectors: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Rotate orthonormal vectors until they are as nearly non-negative as can be.

    Every common word has a say, so topics come out more even than from anchors.
    """
    vectors = vectors.astype(np.float32)
    size = max(_ROTATION_WORDS, 8 * vectors.shape[1])
    common = vectors[np.argsort(-frequencies, kind="stable")[:size]]
    _, rotation = _extreme_rows(common)
    for _ in range(min(_ROTATION_STEPS, 3 + 1200 // len(rotation))):
        left, _, right = np.linalg.svd(common.T @ np.maximum(common @ rotation, 0))
        rotation = left @ right
    loadings = np.maximum(vectors @ rotation, 0)
    loadings *= np.sqrt(frequencies, dtype=np.float32) @ loadings
    return _normalise(loadings) * (1 - _SOFTENING) + _SOFTENING / vectors.shape[1]
