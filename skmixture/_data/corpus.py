"""The snapshots that an estimator learns from, with their summary."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from operator import is_not
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from skmixture._core.jit import kernel
from skmixture._core.threads import ThreadMap, serial_map
from skmixture._data.evidence import (
    Account,
    Census,
    Sketch,
    design_effect,
    find_scale,
    take_account,
)
from skmixture._data.passes import Block, Blocks, Lanes
from skmixture._data.phrases import Phrase, shorten
from skmixture._data.rows import (
    as_documents,
    canonical_rows,
    keep_columns,
    pairs_of,
    round_fractions,
    row_sums,
    used_columns,
)
from skmixture._data.runs import quick_runs, slice_rows, stack_rows
from skmixture._data.thinning import thin
from skmixture._data.validate import MAX_INDEX

# No document counts for more words than the larger of these two limits.
_MEDIAN_LENGTHS = 10
_SHARE_OF_CORPUS = 0.01
_MAX_COMPARED = 5_000_000  # rows, at 52 bytes each; among more, a copy sways nothing
_SMALLEST_WORD = 1e-12  # float32 kernels multiply several such numbers
_LENGTH_BINS = 2.0 ** np.arange(-64, 80, 0.25)


class Evidence(NamedTuple):
    """What preparing a corpus found; see `evidence` and `phrases`.

    Attributes
    ----------
    scale : float
        The number by which X was divided.
    phrases : tuple of Phrase
        Those that were cut down to one word, with positions in the vocabulary.
    design_effect : float
        The variance of a mean, over what it would be if weights counted documents.
    trimmed : bool
        Whether some row is so heavy that `Corpus.balanced` cuts its weight.
    views : callable or None
        Builds the corpus with a field of `Account` for its weights; None if the
        weights already count independent documents.
    """

    scale: float = 1.0
    phrases: tuple[Phrase, ...] = ()
    design_effect: float = 1.0
    trimmed: bool = False
    views: "Callable[[str], Corpus] | None" = None


@dataclass
class Corpus:
    """Canonical, thinned rows over the words that were seen, with the user's weights.

    Choose among models on `independent`, and estimate one on `balanced`.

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
    evidence : Evidence
        How the rows differ from X, and their weights from counts of documents.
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
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def independent(self) -> "Corpus":
        """The corpus without copies: its weights count independent documents."""
        return self.evidence.views("draws") if self.evidence.views else self

    @property
    def balanced(self) -> "Corpus":
        """The corpus with the user's weights, worth as many documents as it holds."""
        return self.evidence.views("balanced") if self.evidence.views else self

    @property
    def unit(self) -> float:
        """The value of X that counts as one word."""
        return float(self.word_size * self.evidence.scale)

    def in_words(self, word_size: float) -> "Corpus":
        """Read fractional counts, such as tf-idf, as so many words of a given size."""
        if word_size == 1:
            return self
        return replace(
            self,
            blocks=self.blocks.map(_in_units, word_size),
            word_counts=self.word_counts / word_size,
            word_size=self.word_size / word_size,
        )

    def restore_phrases(self, table: np.ndarray) -> np.ndarray:
        """Give back to words x components counts the words cut from phrases."""
        for words, removed in self.evidence.phrases:
            left = self.word_counts[words].sum()
            table = table.copy()
            table[words] += np.outer(removed / left, table[words].sum(axis=0))
        return table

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
        return Block(stack_rows(counts, self.thread_map), np.concatenate(weights))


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


def narrow(sample: Block, by_word: np.ndarray) -> tuple[Block, np.ndarray]:
    """Keep only the words that a sample uses, in it and in an array over the words."""
    words = used_columns(sample.counts)
    return Block(keep_columns(sample.counts, words), sample.weights), by_word[words]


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
    require_words(vocabulary := used_columns(counts, thread_map))
    rows = canonical_block(Block(counts, as_documents(weights)), vocabulary, thread_map)
    source = _InMemory(Lanes.split(rows, thread_map))
    return prepare(source, vocabulary, counts.shape[1], aperture, rng, thread_map)


class Source(Blocks, Protocol):
    """Blocks on their way to a `Corpus`."""

    def map(self, function: Callable[..., Block], *arguments: Any) -> Self: ...

    def each(self, function: Callable[..., Block], parts: list) -> Self:
        """Replace block i by `function(block, parts[i])`."""

    def ready(self) -> Blocks:
        """Lay the blocks out for passes."""


@dataclass
class _InMemory:
    """The `Source` in memory. A `map` sees all rows at once, so equal ones merge."""

    lanes: Lanes

    def map(self, function: Callable[..., Block], *arguments: Any) -> "_InMemory":
        blocks, thread_map = self.lanes.blocks, self.lanes.thread_map
        counts = stack_rows([block.counts for block in blocks], thread_map)
        whole = Block(counts, np.concatenate([block.weights for block in blocks]))
        return _InMemory(Lanes.split(function(whole, *arguments), thread_map))

    def total(self, function: Callable[..., tuple], *arguments: Any) -> tuple:
        return self.lanes.total(function, *arguments)

    def each(self, function: Callable[..., Block], parts: list) -> "_InMemory":
        pairs = list(zip(self.lanes.blocks, parts, strict=True))
        blocks = self.lanes.thread_map(lambda pair: function(*pair), pairs)
        return _InMemory(replace(self.lanes, blocks=blocks))

    def ready(self) -> Blocks:
        return self.lanes


def prepare(
    source: Source,
    vocabulary: np.ndarray,
    n_features: int,
    aperture: int | None,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Corpus:
    """Make a corpus of blocks that have been through `canonical_block`."""
    seed = int(rng.integers(2**32))
    census = Census.of(source)
    if (scale := find_scale(source, census)) != 1:
        source = source.map(_divide, scale)
    source, phrases = shorten(source, census.n_rows, census.n_nonzeros)

    def finish(rows: Source, evidence: Evidence) -> Corpus:
        if aperture is not None:
            rows = rows.map(_take_snapshots, aperture, seed)
        return summarise(rows.ready(), vocabulary, n_features, thread_map, evidence)

    weights, account, cuts = _account(source, census, thread_map)
    if np.array_equal(weights, account.draws):
        return finish(source, Evidence(scale, phrases))

    @cache
    def view(name: str) -> Corpus:
        new = getattr(account, name)
        evidence = Evidence(scale, phrases, design_effect(new, account.draws))
        return finish(source.each(_reweigh, np.split(new, cuts)), evidence)

    effect = design_effect(weights, account.draws)
    return finish(source, Evidence(scale, phrases, effect, account.trimmed, view))


def canonical_block(
    block: Block, vocabulary: np.ndarray, thread_map: ThreadMap = serial_map
) -> Block:
    """Keep the columns of `vocabulary`, round fractions, and merge equal rows."""
    counts = block.counts
    runs = [slice_rows(counts, run) for run in quick_runs(counts)]
    new = thread_map(lambda run: round_fractions(keep_columns(run, vocabulary)), runs)
    if any(map(is_not, new, runs)):
        counts = stack_rows(new, thread_map)
    return Block(*canonical_rows(counts, block.weights, thread_map))


def _in_units(block: Block, unit: float) -> Block:
    return Block(block.counts / unit, block.weights)


def _divide(block: Block, scale: float) -> Block:
    """Divide rows, and clear away the rounding errors of whole quotients."""
    counts = block.counts.copy()
    counts.data /= scale
    whole = np.rint(counts.data)
    np.copyto(counts.data, whole, where=abs(counts.data - whole) <= 1e-3 * whole)
    return Block(*canonical_rows(counts, block.weights))


def _account(
    source: Source, census: Census, thread_map: ThreadMap
) -> tuple[np.ndarray, Account, np.ndarray]:
    """Return all rows' weights and account, and where each block's rows end."""
    if census.n_rows <= _MAX_COMPARED:
        (sketches,) = source.total(_sketch, census.log_rates)
        sizes = [len(sketch.weights) for sketch in sketches]
        whole = Sketch(*map(np.concatenate, zip(*sketches, strict=True)))
        del sketches
        return whole.weights, take_account(whole, thread_map), np.cumsum(sizes)[:-1]
    return np.ones(0), Account(np.ones(0), np.ones(0), False), np.ones(0)


def _sketch(block: Block, rates: np.ndarray) -> tuple[list[Sketch]]:
    return ([Sketch.of(block, rates)],)


def _reweigh(block: Block, weights: np.ndarray) -> Block:
    if weights.all():
        return Block(block.counts, weights)
    return Block(block.counts[weights > 0], weights[weights > 0])


def _take_snapshots(block: Block, aperture: int, seed: int) -> Block:
    rng = block_generator(block, seed)
    return Block(*thin(block.counts, block.weights, aperture, rng))


def as_corpus(block: Block, source: Corpus, *, narrowed: bool = True) -> Corpus:
    """Make a corpus of some rows of `source`, over their own words or all of its."""
    vocabulary, thread_map = source.vocabulary, source.thread_map
    if narrowed:
        block, vocabulary = narrow(block, vocabulary)
    lanes = Lanes.split(block, thread_map)
    evidence = source.evidence._replace(phrases=(), views=None)
    return summarise(lanes, vocabulary, source.n_features, thread_map, evidence)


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
    blocks: Blocks,
    vocabulary: np.ndarray,
    n_features: int,
    thread_map: ThreadMap,
    evidence: Evidence,
) -> Corpus:
    """Rein in giant documents, and total what is left."""
    (histogram,) = blocks.total(_count_lengths)
    median = _LENGTH_BINS[np.searchsorted(histogram.cumsum(), histogram.sum() / 2)]
    typical_total = histogram @ np.minimum(_LENGTH_BINS, _MEDIAN_LENGTHS * median)
    limit = max(_MEDIAN_LENGTHS * median, _SHARE_OF_CORPUS * typical_total)
    if histogram[limit < _LENGTH_BINS].any():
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
        evidence,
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
    word_counts, rows = np.zeros(counts.shape[1]), np.empty((3, len(weights)))
    _total_rows(counts.indptr, counts.indices, counts.data, weights, word_counts, rows)
    lengths, selves, sizes = rows
    n_pairs = (weights * pairs_of(lengths, selves)).sum()
    return (
        word_counts,
        weights.sum(),
        n_pairs,
        len(weights),
        int(counts.nnz),
        sizes.sum(),
    )


@kernel
def _total_rows(
    starts: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    word_counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add up the words; give each row's length, self-pairs and sizes of words."""
    for row in range(len(weights)):
        length = selves = sizes = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = values[entry]
            size = value if value < 1.0 else 1.0
            word_counts[np.uint64(words[entry])] += weights[row] * value
            length, selves, sizes = length + value, selves + value * size, sizes + size
        out[0, row], out[1, row], out[2, row] = length, selves, sizes
