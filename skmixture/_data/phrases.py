"""Words that always come together, as in a signature or a footer, are one word."""

from typing import NamedTuple, TypeVar, cast

import numpy as np
from scipy import sparse

from skmixture._core.threads import serial_map
from skmixture._data.passes import Block, Blocks
from skmixture._data.rows import canonical_rows, keep_columns, row_hashes
from skmixture._data.runs import slice_rows, stack_rows, with_values

Rows = TypeVar("Rows", bound=Blocks)
_SAMPLE_ROWS, _SAMPLE_NONZEROS = 1000, 100_000
_MIN_ROWS, _MIN_PART = 15, 0.02  # of the sample, that a phrase must occur in
_MIN_WORDS, _MAX_CANDIDATES = 3, 400
_NEARLY_ALL = 0.95
_ELSEWHERE = 0.1  # of the other rows
_ONCE = 0.8  # of its words must occur no more often than the phrase


class Phrase(NamedTuple):
    """Some words, and how much of each `shorten` took from the corpus."""

    words: np.ndarray
    removed: np.ndarray


def _find_phrases(blocks: Blocks, n_rows: int, n_nonzeros: int) -> list[np.ndarray]:
    """List the sets of words that occur together, once each, in many distinct rows."""
    part = min(_SAMPLE_ROWS / n_rows, _SAMPLE_NONZEROS / n_nonzeros)
    (samples,) = blocks.total(_first_rows, part)
    sample = samples[0]
    if len(samples) > 1:  # copies in other blocks would make any row look like a phrase
        sample = stack_rows(samples, serial_map)
        sample, _ = canonical_rows(sample, np.ones(sample.shape[0]))
    rows_with = np.bincount(sample.indices[sample.data <= 1], minlength=sample.shape[1])
    words = np.flatnonzero(rows_with >= max(_MIN_ROWS, _MIN_PART * sample.shape[0]))
    if len(words) < _MIN_WORDS:
        return []
    words = np.sort(
        words[np.argsort(-rows_with[words], kind="stable")[:_MAX_CANDIDATES]]
    )
    values = keep_columns(sample, words)
    present = with_values(values, np.ones(values.nnz, np.float32)).toarray()
    together = present.T @ present
    totals = together.diagonal()
    # A word of the phrase comes with the seed, and seldom without it.
    implied = together >= _NEARLY_ALL * totals[:, None]
    implied &= totals - together <= _ELSEWHERE * (len(present) - totals[:, None])
    phrases, covered = [], np.zeros(len(present), bool)
    while (sizes := implied.sum(axis=1)).max() >= _MIN_WORDS:
        seed = (sizes * (sizes >= _MIN_WORDS) * totals).argmax()
        members = np.flatnonzero(implied[seed])
        implied[members], implied[:, members] = False, False
        implied[seed] = False
        holders = present[:, members].all(axis=1)
        found = values[holders][:, members].toarray()
        ties = found <= 1.1 * np.minimum(found.min(axis=1, keepdims=True), 1)
        if holders.sum() >= _NEARLY_ALL * totals[seed] and ties.mean() >= _ONCE:
            phrases.append(words[members])
            covered |= holders & (holders.mean() < _NEARLY_ALL)
    # Phrases that share out the whole corpus between them are its subjects.
    return phrases if covered.mean() < _NEARLY_ALL else []


def _first_rows(block: Block, part: float) -> tuple[list]:
    # Rows are in hash order, which is as good as shuffled.
    size = int(np.ceil(min(part, 1) * len(block.weights)))
    return ([slice_rows(block.counts, slice(0, size)).copy()],)  # a view would hold all


def _excess(block: Block, words: np.ndarray) -> sparse.csr_array:
    """Return the phrase in each row that has it, less one word chosen by its hash."""
    counts, part = block.counts, block.counts[:, words]
    holders = np.flatnonzero(np.diff(part.indptr) == len(words))
    amounts = np.minimum(part[holders].toarray().min(axis=1, keepdims=True), 1)
    spared = (row_hashes(counts)[holders, None] >> np.uint64(8)) % np.uint64(len(words))
    values = amounts * (np.arange(len(words)) != spared)
    rows = np.repeat(holders.astype(np.int32), len(words))
    columns = np.tile(words.astype(np.int32), len(holders))
    return sparse.csr_array((values.ravel(), (rows, columns)), counts.shape)


def _total_excess(block: Block, words: np.ndarray) -> tuple[np.ndarray]:
    return ((block.weights @ _excess(block, words))[words],)


def _without_excess(block: Block, words: np.ndarray) -> Block:
    return Block(*canonical_rows(block.counts - _excess(block, words), block.weights))


def shorten(
    blocks: Rows, n_rows: int, n_nonzeros: int
) -> tuple[Rows, tuple[Phrase, ...]]:
    """Cut each phrase down to one of its words, in every row that has them all."""
    found = []
    for words in _find_phrases(blocks, n_rows, n_nonzeros):
        found.append(Phrase(words, *blocks.total(_total_excess, words)))
        blocks = cast(Rows, blocks.map(_without_excess, words))
    return blocks, tuple(found)
