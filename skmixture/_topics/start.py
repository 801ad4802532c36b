"""Topics read off the subspace, as words x topics tables of shares or counts."""

import numpy as np

from skmixture._basis.subspace import Subspace
from skmixture._core.kmeans import cell_means, cluster
from skmixture._core.simd import padded_size
from skmixture._core.tall import fill_by_ranges, total_by_ranges
from skmixture._data.corpus import Corpus
from skmixture._data.validate import MAX_INDEX

MAX_AXES = 250  # the basis costs their square; further topics share them
_ROTATION_WORDS, _ROTATION_STEPS = 4000, 8
_SHARPNESS = 4  # the power of a word's cosine with a topic
_SPARE_CLUSTERS = 384  # at most; k-means misses some topics, and splits others
_TIE = 1e-5  # a squared Hellinger distance; unused topics are nearer than this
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


def _rotated_axes(vectors: np.ndarray, corpus: Corpus) -> np.ndarray:
    """Rotate orthonormal vectors until they are as nearly non-negative as can be.

    Every common word has a say, so topics come out more even than from anchors.
    """
    size = max(_ROTATION_WORDS, 8 * vectors.shape[1])
    common = vectors[np.argsort(-corpus.frequencies, kind="stable")[:size]]
    _, rotation = _extreme_rows(common)

    def pull(words: slice) -> np.ndarray:
        return common[words].T @ np.maximum(common[words] @ rotation, 0)

    for _ in range(_ROTATION_STEPS):
        left, _, right = np.linalg.svd(total_by_ranges(pull, common, corpus.thread_map))
        rotation = left @ right
    roots = np.sqrt(corpus.frequencies, dtype=np.float32)
    return rotation * total_by_ranges(
        lambda words: roots[words] @ np.maximum(vectors[words] @ rotation, 0),
        vectors,
        corpus.thread_map,
    )


def _clustered_axes(
    vectors: np.ndarray, size: int, corpus: Corpus, rng: np.random.Generator
) -> np.ndarray:
    """Find more directions than there are vectors, by k-means on those of the words."""
    squares = np.einsum("ij,ij->i", vectors, vectors) + 1e-30
    points = vectors / np.sqrt(squares)[:, None]
    labels = cluster(points, squares, size, 0, rng, thread_map=corpus.thread_map)
    centres = cell_means(points, squares, labels)[0].T
    return centres / (np.linalg.norm(centres, axis=0) + 1e-30)


def _shares_along(
    vectors: np.ndarray, axes: np.ndarray, power: int, corpus: Corpus
) -> np.ndarray:
    """Share each word among some axes, by a power of how far it lies along each."""

    def share(words: slice) -> np.ndarray:
        loadings = np.maximum(vectors[words] @ axes, 0)
        if power > 1:
            loadings /= loadings.max(axis=1, keepdims=True) + 1e-30
            loadings = np.maximum(loadings, 0.01) ** power  # zeros are slow to raise
        return _normalise(loadings) * (1 - _SOFTENING) + _SOFTENING / axes.shape[1]

    out = np.empty((len(vectors), axes.shape[1]), np.float32)
    return fill_by_ranges(share, out, corpus.thread_map)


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
    shares *= corpus.word_counts[:, None].astype(shares.dtype)
    return shares


def spectral_start(
    corpus: Corpus,
    subspace: Subspace,
    n_topics: int,
    spare: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return word counts for `n_topics`, and with `spare` a few more to merge away."""
    vectors, rank = subspace.vectors[:, :n_topics], min(n_topics, len(subspace.values))
    if spare and 1 < n_topics == len(subspace.values):
        vectors = np.hstack([vectors, subspace.spare])
    vectors = vectors.astype(np.float32, copy=False)
    if rank == MAX_AXES < n_topics:
        extra = min(3 * n_topics // 4, _SPARE_CLUSTERS)
        size = padded_size(n_topics + extra) if spare else n_topics
        axes, power = _clustered_axes(vectors, size, corpus, rng), _SHARPNESS
    else:
        axes, power = _rotated_axes(vectors, corpus), 1
    return _counts(corpus, _shares_along(vectors, axes, power, corpus), n_topics, rng)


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
    """Share the words among given topics, first parting those that are tied."""
    roots = np.sqrt(init / init.sum(axis=0))
    tied = (roots.T @ roots > 1 - _TIE).sum(axis=0) > 1
    tied |= np.ptp(init, axis=0) == 0  # a row of zeros says nothing either
    if tied.any():
        init = init.copy()
        seeds = seeded_shares(corpus, tied.sum(), rng) * corpus.frequencies[:, None]
        init[:, tied] = (init[:, tied] + seeds / seeds.sum(axis=0)) / 2
    return (
        _normalise(init / init.max(axis=1, keepdims=True)) * corpus.word_counts[:, None]
    )
