"""The span of the 2-snapshot matrix, after isotropy (LRSS §4, Lemmas 4.3 and 4.9)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmixture._core.jit import kernel
from skmixture._core.simd import WIDTH, load, padded, spread, store
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import pair_counts, row_sums

CLEAR_OF_NOISE = 1.5  # times `Subspace.noise`, an eigenvalue is surely signal
_SPARE_VECTORS = 6  # at least; the block is rounded up, as a few more cost nothing
_BLOCK = 16
MIN_ROUNDS, _MAX_ROUNDS = 4, 40


class Subspace(NamedTuple):
    """Leading eigenpairs of S A S, with A the 2-snapshot matrix, S = diag(copies)^-½.

    Attributes
    ----------
    vectors : ndarray of shape (n_words, rank)
        Orthonormal columns, zero at rare words. Times `sqrt(copies)[:, None]` they
        span the mixture; over it, they project word frequencies.
    values : ndarray of shape (rank,)
        Falling and positive.
    copies : ndarray of shape (n_words,)
        Each word's share of the copies into which isotropy splits the vocabulary.
    noise : float
        About the largest eigenvalue that sampling error alone would give.
    spare : ndarray of shape (n_words, n_spare)
        A few further, rougher eigenvectors that stand clear of the noise.
    """

    vectors: np.ndarray
    values: np.ndarray
    copies: np.ndarray
    noise: float
    spare: np.ndarray

    @property
    def projector(self) -> np.ndarray:
        """The table that turns word frequencies into coordinates."""
        return self.vectors / np.sqrt(self.copies)[:, None]

    def within(self, axes: np.ndarray) -> "Subspace":
        """Return the eigenpairs inside the span of some orthonormal axes."""
        inner = self.vectors.T @ axes
        values, rotation = np.linalg.eigh((inner.T * self.values) @ inner)
        vectors = axes @ rotation[:, ::-1]
        return self._replace(vectors=vectors, values=values[::-1], spare=axes[:, :0])


def find_subspace(
    corpus: Corpus,
    n_components: int,
    epsilon: float,
    rng: np.random.Generator,
    min_rounds: int = MIN_ROUNDS,
) -> Subspace:
    """Find at most `n_components` directions that hold the mixture."""
    frequencies = corpus.frequencies
    n_words = len(frequencies)
    copies = (frequencies + 1 / n_words) / 2
    common = frequencies > epsilon / (2 * n_words)  # the rest weigh at most epsilon / 2
    scale = common / np.sqrt(copies)
    mean = scale * frequencies
    axis = mean[:, None] / np.linalg.norm(mean)
    mean_only = Subspace(axis, np.array([mean @ mean]), copies, 0.0, axis[:, :0])
    if not corpus.n_pairs:
        return mean_only

    diagonal, mass, variance, skew = corpus.blocks.total(_pair_totals)
    effect = corpus.evidence.design_effect
    variance, skew = variance * effect, skew * effect
    # The edge of the Marchenko-Pastur law, with each word at its own noise level.
    levels = scale * mean
    noise = (
        2 * np.sqrt((levels**2).sum() * variance) / mass + levels.sum() * skew / mass**2
    )

    left = (scale / mass).astype(np.float32)[:, None]
    right = scale.astype(np.float32)[:, None]
    self_pairs = (diagonal * scale**2 / mass).astype(np.float32)[:, None]

    def multiply(vectors: np.ndarray) -> np.ndarray:
        table = padded(vectors * right, np.float32)
        (product,) = corpus.blocks.total(_pair_product, table)
        return product[:, : vectors.shape[1]] * left - self_pairs * vectors

    width = -(-(n_components + _SPARE_VECTORS) // _BLOCK) * _BLOCK
    start = rng.random((n_words, min(width, common.sum())), np.float32) - 0.5
    start[:, 0] = mean
    start *= np.sqrt(levels, dtype=np.float32)[:, None]
    if start.shape[1] == common.sum():
        start[common] = np.eye(start.shape[1])
    values, vectors = _leading_eigenpairs(
        multiply, start, n_components, noise, min_rounds
    )
    rank = (values[:n_components] >= max(epsilon**2 / n_components, 1e-6)).sum()
    if not rank:
        return mean_only
    spare = vectors[:, n_components : (values > CLEAR_OF_NOISE * noise).sum()]
    return Subspace(
        vectors[:, :rank].astype(float),
        values[:rank],
        copies,
        noise,
        spare if rank == n_components else spare[:, :0],
    )


def _leading_eigenpairs(
    multiply: Callable[[np.ndarray], np.ndarray],
    vectors: np.ndarray,
    count: int,
    noise: float,
    min_rounds: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Run block power iteration, shifted so that negative eigenvalues die out."""
    # A few directions must be exact. Many lie close together, and any mix will do.
    tolerance = min(0.2, 0.0015 * count**2)
    lowest = 0.0
    for rounds in range(1, _MAX_ROUNDS + 1):
        whiten = _whitener((vectors.T @ vectors).astype(float))
        product = multiply(vectors)
        values, axes = np.linalg.eigh(whiten.T @ (vectors.T @ product) @ whiten)
        values, rotation = values[::-1], (whiten @ axes[:, ::-1]).astype(np.float32)
        lowest = min(lowest, values[-1])
        shift = np.float32((lowest + min(values[-1], values[:count][-1] / 2)) / 2)
        product -= shift * vectors
        following = product @ rotation
        # Squared residuals, since Ritz vectors are orthogonal to them.
        squares = np.einsum("ij,ij->j", following, following) - (values - shift) ** 2
        errors = squares[:count] / np.maximum(values[:count], 3 * noise + 1e-3) ** 2
        settled = rounds >= min_rounds and errors.mean() < tolerance**2
        if settled or rounds == _MAX_ROUNDS or not following.any():
            break
        vectors = following
    return values, vectors @ rotation


def _whitener(gram: np.ndarray) -> np.ndarray:
    """Return the matrix that makes vectors orthonormal, dropping dependent ones."""
    norms = np.sqrt(gram.diagonal() + 1e-30)
    sizes, axes = np.linalg.eigh(gram / np.outer(norms, norms))
    solid = sizes > 1e-5 * sizes[-1]
    return axes[:, solid] / np.outer(norms, np.sqrt(sizes[solid]))


def _pair_weights(block: Block) -> np.ndarray:
    """Weight each pair of a document so that the document counts as its length."""
    if "pair weights" not in block.memory:
        pairs = pair_counts(block.counts)
        lengths = block.weights * row_sums(block.counts)
        block.memory["pair weights"] = lengths / np.where(pairs > 0, pairs, np.inf)
    return block.memory["pair weights"]


def _pair_totals(block: Block) -> tuple:
    """Total the pairs of a word with itself, all pairs, and terms of their noise."""
    counts, weights = block.counts, _pair_weights(block)
    selves = counts.copy()
    selves.data *= np.minimum(counts.data, 1)
    n_words = row_sums(counts, np.ceil(counts.data))
    masses = np.where(weights > 0, block.weights * row_sums(counts), 0)
    variances = masses**2 / block.weights / np.maximum(n_words * (n_words - 1), 1)
    return (
        selves.T @ weights,
        masses.sum(),
        variances.sum(),
        (variances * (n_words - 2)).sum(),
    )


def _pair_product(block: Block, table: np.ndarray) -> tuple[np.ndarray]:
    counts, product = block.counts, block.word_table(table.shape[1])
    _add_pair_product(
        counts.indptr, counts.indices, counts.data, _pair_weights(block), table, product
    )
    return (product,)


@kernel
def _add_pair_product(
    starts: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the sum over rows x of weight * x xᵀ table to `out`."""
    width = table.shape[1]
    for row in range(len(weights)):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for lane in range(0, width, WIDTH):
            point = spread(0, table)
            for entry in range(first, last):
                word = load(table, words[entry] * width + lane)
                point += spread(values[entry], table) * word
            point = point * spread(weights[row], table)
            for entry in range(first, last):
                place = words[entry] * width + lane
                store(
                    out, place, load(out, place) + spread(values[entry], table) * point
                )
