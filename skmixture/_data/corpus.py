"""The snapshots that an estimator learns from, with their summary."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skmixture._core.threads import ThreadMap
from skmixture._data.passes import Block, Blocks, Lanes
from skmixture._data.rows import (
    as_documents,
    canonical_rows,
    keep_columns,
    log_orderings,
    pair_counts,
    row_sums,
    used_columns,
)
from skmixture._data.thinning import thin
from skmixture._data.validate import MAX_INDEX

# No document counts for more words than the larger of these two limits.
_MEDIAN_LENGTHS = 10
_SHARE_OF_CORPUS = 0.01
_CHANCE_MARGIN = 100  # a mixture repeats documents more often than its mean would
_SMALLEST_WORD = 1e-12  # float32 kernels multiply several such numbers
_LENGTH_BINS = 2.0 ** np.arange(-64, 80, 0.25)


@dataclass
class Corpus:
    """Canonical, thinned rows over the words that were seen.

    Attributes
    ----------
    blocks : Blocks
        The rows. The weight of a giant document is reduced, so it cannot take over.
    vocabulary : ndarray
        The column of X for each column of the blocks.
    word_counts : ndarray
        Weighted total of each word; zero if thinning left none.
    n_documents, n_pairs : float
        Weighted totals of non-empty rows, and of ordered pairs of words in a row.
    n_rows, n_nonzeros : int
        The size of the blocks as stored.
    word_size : float
        The mean size of one word: 1 for whole counts, less for tf-idf.
    n_features : int
        The number of columns of X.
    thread_map : ThreadMap
        Runs work on rows in memory, such as a `sample`.
    """

    blocks: Blocks
    vocabulary: np.ndarray
    word_counts: np.ndarray
    n_documents: float
    n_pairs: float
    n_rows: int
    n_nonzeros: int
    word_size: float
    n_features: int
    thread_map: ThreadMap

    @property
    def frequencies(self) -> np.ndarray:
        """The distribution of a 1-snapshot, r in LRSS."""
        return self.word_counts / self.word_counts.sum()

    @property
    def length(self) -> float:
        """The number of words in all, in units of `word_size`."""
        return self.word_counts.sum() / self.word_size

    def sample(
        self, max_rows: int, max_nonzeros: int, rng: np.random.Generator
    ) -> Block:
        """Return about so many rows at most, weighted to stand for the corpus.

        Heavy rows are always kept, and weights still count independent documents.
        """
        size = min(max_rows, max(16, max_nonzeros * self.n_rows / self.n_nonzeros))
        stride = self.n_documents / size if self.n_rows > size else 0.0
        counts, weights = self.blocks.total(_sample_rows, stride, rng.integers(2**32))
        if not sum(map(len, weights)):  # many small blocks can all be passed over
            return self.sample(2 * max_rows, 2 * max_nonzeros, rng)
        return Block(sparse.vstack(counts, format="csr"), np.concatenate(weights))


def block_generator(block: Block, seed: int) -> np.random.Generator:
    """Give each block random numbers of its own, the same in every pass."""
    parts = (block.counts.indices[:4096], block.counts.data[:4096])
    return np.random.default_rng([seed, *(zlib.crc32(part.data) for part in parts)])


def _sample_rows(block: Block, stride: float, seed: int) -> tuple[list, list]:
    if not stride:
        return [block.counts], [block.weights]
    # Systematic sampling: rows are in hash order, which is as good as shuffled.
    marks = np.floor(
        block_generator(block, seed).random() + block.weights.cumsum() / stride
    )
    kept = np.flatnonzero(np.diff(marks, prepend=0))
    return [block.counts[kept]], [np.maximum(block.weights[kept] / stride, 1)]


def independent_draws(
    block: Block, frequencies: np.ndarray, n_documents: float
) -> np.ndarray:
    """Say how many separate documents each row's weight can stand for.

    Short documents recur by chance. Equal rows too unlikely for that are copies of
    one, and no further evidence of what they have in common.
    """
    draws = block.weights.copy()
    if len(repeated := np.flatnonzero(draws > 1)):
        counts = block.counts[repeated]
        log_chance = log_orderings(counts) + counts @ np.log(
            np.maximum(frequencies, 1e-300)
        )
        plausible = _CHANCE_MARGIN * n_documents * np.exp(np.minimum(log_chance, 0))
        draws[repeated] = np.clip(plausible, 1, draws[repeated])
    return draws


def split_sample(
    sample: Block,
    share: float,
    rng: np.random.Generator,
    draws: np.ndarray | None = None,
) -> tuple[Block, Block]:
    """Split documents into those kept and those held out; if too few, both are all."""
    draws = sample.weights if draws is None else draws  # a merged row is many documents
    documents = np.clip(np.rint(draws), 1, 2**53).astype(np.int64)
    held = sample.weights * (rng.binomial(documents, share) / documents)
    if not held.any() or not (sample.weights - held).any():
        return sample, sample
    kept, held_out = (
        Block(sample.counts[w > 0], w[w > 0]) for w in (sample.weights - held, held)
    )
    return kept, held_out


def narrow(sample: Block, by_word: np.ndarray) -> tuple[Block, np.ndarray]:
    """Keep only the words that a sample uses, in it and in an array over the words."""
    words = used_columns(sample.counts)
    return Block(keep_columns(sample.counts, words), sample.weights), by_word[words]


def take_snapshots(
    block: Block, vocabulary: np.ndarray, aperture: int | None, seed: int
) -> Block:
    """Make a block's rows canonical over the vocabulary, and thin them."""
    merged = Block(
        *canonical_rows(keep_columns(block.counts, vocabulary), block.weights)
    )
    rng = block_generator(merged, seed)
    return Block(*thin(merged.counts, merged.weights, aperture, rng))


def require_words(vocabulary: np.ndarray) -> None:
    """Refuse input that holds nothing to learn from."""
    if not len(vocabulary):
        raise ValueError(
            "X has no counts: every row is all zeros or has zero weight. Check the "
            "vectoriser's vocabulary, min_df and stop words."
        )


def corpus_in_memory(
    counts: sparse.csr_array,
    weights: np.ndarray,
    aperture: int | None,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Corpus:
    """Prepare tidy counts and their weights for a fit."""
    if not weights.all():
        counts, weights = counts[weights > 0], weights[weights > 0]
    vocabulary = used_columns(counts)
    require_words(vocabulary)
    whole = Block(counts, as_documents(weights))
    snapshots = take_snapshots(whole, vocabulary, aperture, int(rng.integers(2**32)))
    lanes = Lanes.split(snapshots, thread_map)
    return summarise(lanes, vocabulary, counts.shape[1], thread_map)


def as_corpus(block: Block, source: Corpus, *, narrowed: bool = True) -> Corpus:
    """Make a corpus of some rows of `source`, over their own words or all of its."""
    vocabulary, thread_map = source.vocabulary, source.thread_map
    if narrowed:
        block, vocabulary = narrow(block, vocabulary)
    lanes = Lanes.split(block, thread_map)
    return summarise(lanes, vocabulary, source.n_features, thread_map)


def split_batches(
    corpus: Corpus, size: int, rng: np.random.Generator
) -> Iterator[Corpus]:
    """Deal a corpus in memory into random batches of about `size` rows.

    A merged row is shared out between batches, as its documents would have been.
    """
    whole = corpus.sample(corpus.n_rows, MAX_INDEX, rng)
    n_batches = -(-corpus.n_rows // size)
    copies = np.clip(whole.weights / np.median(whole.weights), 1, n_batches).astype(int)
    rows = rng.permutation(np.repeat(np.arange(corpus.n_rows), copies))
    for chosen in np.array_split(rows, n_batches):
        weights = whole.weights[chosen] / copies[chosen]
        yield as_corpus(Block(whole.counts[chosen], weights), corpus)


def summarise(
    blocks: Blocks, vocabulary: np.ndarray, n_features: int, thread_map: ThreadMap
) -> Corpus:
    """Rein in giant documents, and total what is left."""
    (histogram,) = blocks.total(_count_lengths)
    median = _LENGTH_BINS[np.searchsorted(histogram.cumsum(), histogram.sum() / 2)]
    typical_total = histogram @ np.minimum(_LENGTH_BINS, _MEDIAN_LENGTHS * median)
    limit = max(_MEDIAN_LENGTHS * median, _SHARE_OF_CORPUS * typical_total)
    blocks = blocks.map(_limit_influence, limit)
    word_counts, *sizes, word_sizes = blocks.total(_survey)
    n_documents, n_pairs, n_rows, n_nonzeros = sizes
    if (word_size := word_sizes / n_nonzeros) < _SMALLEST_WORD:
        raise ValueError(
            f"The values of X average {word_size:g}, under the limit of "
            f"{_SMALLEST_WORD:g}. Pass counts, or scale X up."
        )
    return Corpus(
        blocks,
        vocabulary,
        word_counts,
        n_documents,
        n_pairs,
        n_rows,
        n_nonzeros,
        word_size,
        n_features,
        thread_map,
    )


def _count_lengths(block: Block) -> tuple[np.ndarray]:
    octaves = np.log2(row_sums(block.counts) / _LENGTH_BINS[0])
    bins = np.clip(np.ceil(4 * octaves), 0, len(_LENGTH_BINS) - 1).astype(int)
    return (np.bincount(bins, block.weights, len(_LENGTH_BINS)).astype(float),)


def _limit_influence(block: Block, limit: float) -> Block:
    shares = np.minimum(1, limit / row_sums(block.counts))
    return Block(block.counts, block.weights * shares)


def _survey(block: Block) -> tuple:
    counts, weights = block.counts, block.weights
    return (
        counts.T @ weights,
        weights.sum(),
        (weights * pair_counts(counts)).sum(),
        len(weights),
        int(counts.nnz),
        np.minimum(counts.data, 1).sum(),
    )
