"""Topics read off the subspace, as words x topics tables of shares or counts."""

import numpy as np

from skmixture._basis.subspace import Subspace
from skmixture._data.corpus import Corpus
from skmixture._data.validate import MAX_INDEX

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


def seeded_shares(
    corpus: Corpus, n_topics: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each topic the words of a random document, and a little of all others."""
    rows = corpus.sample(4 * n_topics, MAX_INDEX, rng).counts
    chosen = rng.permutation(rows.shape[0])[:n_topics]
    shares = rng.exponential(_SOFTENING / n_topics, (rows.shape[1], n_topics))
    shares[:, : len(chosen)] += rows[chosen].sign().toarray().T
    return shares


def _counts(
    corpus: Corpus, shares: np.ndarray, n_topics: int, rng: np.random.Generator
) -> np.ndarray:
    """Share out the words. If directions were too few, documents seed more topics."""
    if (missing := n_topics - shares.shape[1]) > 0:
        shares = _normalise(np.hstack([shares, seeded_shares(corpus, missing, rng)]))
    return shares * corpus.word_counts[:, None]


def spectral_start(
    corpus: Corpus,
    subspace: Subspace,
    n_topics: int,
    spare: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return word counts for `n_topics`, and with `spare` a few more to merge away."""
    vectors = subspace.vectors[:, :n_topics]
    if spare and 1 < n_topics == len(subspace.values):
        vectors = np.hstack([vectors, subspace.spare])
    return _counts(corpus, rotated_shares(vectors, corpus.frequencies), n_topics, rng)


def anchor_start(
    corpus: Corpus, subspace: Subspace, n_topics: int, rng: np.random.Generator
) -> np.ndarray:
    """Return word counts for `n_topics`, from anchor words."""
    rank = min(n_topics, len(subspace.values))
    return _counts(
        corpus, anchor_shares(subspace, rank, corpus.frequencies), n_topics, rng
    )


def given_start(
    corpus: Corpus, init: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Share the words among given topics, first parting those that are equal."""
    kinds = np.unique(init.T.astype(np.float32), return_inverse=True, axis=0)[1].ravel()
    tied = np.bincount(kinds)[kinds] > 1
    tied |= np.ptp(init, axis=0) == 0  # a row of zeros says nothing either
    if tied.any():
        init = init.copy()
        seeds = seeded_shares(corpus, tied.sum(), rng) * corpus.frequencies[:, None]
        init[:, tied] = (init[:, tied] + seeds / seeds.sum(axis=0)) / 2
    return (
        _normalise(init / init.max(axis=1, keepdims=True)) * corpus.word_counts[:, None]
    )
