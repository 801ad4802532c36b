"""The span of the 2-snapshot matrix, after isotropy (LRSS §4, Lemmas 4.3 and 4.9)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from skmixture._core.jit import kernel
from skmixture._core.simd import WIDTH, load, padded_empty, padded_zeros, spread, store
from skmixture._core.tall import fill_by_ranges, ranges, total_by_ranges
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.products import add_to_words, project
from skmixture._data.rows import pair_counts, row_sums
from skmixture._data.runs import with_values

CLEAR_OF_NOISE = 1.5  # times `Subspace.noise`, an eigenvalue is surely signal
_SPARE_VECTORS = 6  # at least; the block is rounded up, as a few more cost nothing
_NARROW = 64  # columns; two wider tables at once overflow the cache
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
        return self.vectors / np.sqrt(self.copies, dtype=self.vectors.dtype)[:, None]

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

    factors = (scale**2 / mass, diagonal * scale**2 / mass, copies)
    pairs = _Pairs(corpus, *np.array(factors, np.float32)[:, :, None])
    start = _start(mean, scale, n_components + _SPARE_VECTORS, corpus, rng)
    values, table, rotation = _leading_eigenpairs(
        pairs, start, n_components, noise, min_rounds
    )
    rank = (values[:n_components] >= max(epsilon**2 / n_components, 1e-6)).sum()
    if not rank:
        return mean_only
    n_clear = (values > CLEAR_OF_NOISE * noise).sum() if rank == n_components else 0
    rotation, roots = rotation[:, : max(rank, n_clear)].copy(), np.sqrt(pairs.copies)
    vectors = fill_by_ranges(
        lambda words: table[words] @ rotation * roots[words],
        np.empty((n_words, rotation.shape[1]), np.float32),
        corpus.thread_map,
    )
    return Subspace(vectors[:, :rank], values[:rank], copies, noise, vectors[:, rank:])


class _Pairs(NamedTuple):
    """S² A, whose eigenvectors are those of S A S, times S.

    It is `factors` times the corpus's weighted Σ x xᵀ, less a diagonal of `selves`.
    """

    corpus: Corpus
    factors: np.ndarray
    selves: np.ndarray
    copies: np.ndarray

    def multiply(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the product, and the table's inner products with itself and it."""
        (product,) = self.corpus.blocks.total(_pair_product, table)

        def finish(words: slice) -> np.ndarray:
            part, new = table[words], product[words]
            new *= self.factors[words]
            new -= self.selves[words] * part
            weighted = (part * self.copies[words]).T
            return np.array([weighted @ part, weighted @ new], float)

        return product, total_by_ranges(finish, table, self.corpus.thread_map)

    def advance(
        self, table: np.ndarray, product: np.ndarray, shift: float, matrix: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (product - shift table) @ matrix, and its columns' squared norms."""
        following = padded_empty(*table.shape)

        def fill(words: slice) -> np.ndarray:
            shifted = product[words] - np.float32(shift) * table[words]
            new = np.matmul(shifted, matrix, following[words])
            return self.copies[words, 0] @ np.square(new, shifted)

        return following, total_by_ranges(fill, table, self.corpus.thread_map)


def _start(
    mean: np.ndarray,
    scale: np.ndarray,
    size: int,
    corpus: Corpus,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the mean and random vectors; or if few words are common, one for each."""
    table, common = padded_zeros(len(mean), size, np.float32), np.flatnonzero(scale)
    if len(common) <= table.shape[1]:
        table[common, np.arange(len(common))] = scale[common]
        return table
    sizes = (scale * np.sqrt(scale * mean)).astype(np.float32)[:, None]

    def draw(task: tuple[slice, int]) -> None:
        words, seed = task
        np.random.default_rng(seed).random(dtype=np.float32, out=table[words])
        table[words] -= 0.5
        table[words, 0] = mean[words]
        table[words] *= sizes[words]

    corpus.thread_map(draw, [(words, rng.integers(2**63)) for words in ranges(table)])
    return table


def _leading_eigenpairs(
    pairs: _Pairs, table: np.ndarray, count: int, noise: float, min_rounds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run block power iteration, shifted so that negative eigenvalues die out.

    Returns the eigenvalues, a table, and the matrix that turns it into eigenvectors.
    """
    # A few directions must be exact. Many lie close together, and any mix will do.
    tolerance = min(0.2, 0.0015 * count**2)
    lowest = 0.0
    for rounds in range(1, _MAX_ROUNDS + 1):
        product, (gram, inner) = pairs.multiply(table)
        whiten = whitener(gram, 1e-4)
        values, axes = np.linalg.eigh(whiten.T @ inner @ whiten)
        values, rotation = values[::-1], np.zeros(gram.shape, np.float32)
        rotation[:, : len(values)] = whiten @ axes[:, ::-1]
        lowest = min(lowest, values[-1])
        shift = (lowest + min(values[-1], values[:count][-1] / 2)) / 2
        following, squares = pairs.advance(table, product, shift, rotation)
        # Squared residuals, since Ritz vectors are orthogonal to them.
        residuals = squares[: len(values)] - (values - shift) ** 2
        errors = (residuals / np.maximum(values, 3 * noise + 1e-3) ** 2)[:count]
        settled = rounds >= min_rounds and errors.mean() < tolerance**2
        if settled or rounds == _MAX_ROUNDS or not squares.any():
            break
        table = following
    return values, table, rotation


def whitener(gram: np.ndarray, least: float) -> np.ndarray:
    """Return the matrix that makes vectors orthonormal, by pivoted Cholesky.

    A vector is dropped if under `least` of its square is new.
    """
    norms = np.sqrt(gram.diagonal() + 1e-30)
    upper, pivots, rank, _ = lapack.dpstrf(gram / np.outer(norms, norms), least)
    matrix = np.zeros((len(gram), rank))
    matrix[pivots[:rank] - 1] = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
    return matrix / norms[:, None]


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
    selves = with_values(counts, counts.data * np.minimum(counts.data, 1))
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
    weights = _pair_weights(block)
    if table.shape[1] > _NARROW:
        points = project(counts, table)
        points *= weights[:, None].astype(np.float32)
        add_to_words(counts, points, product)
    else:
        rows = counts.indptr, counts.indices, counts.data
        _add_pair_product(*rows, weights, table, product)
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
