"""Passes: map a function over blocks of rows, and add the results in a fixed order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from skmixture._core.simd import padded_zeros
from skmixture._core.threads import ThreadMap
from skmixture._data.runs import row_slices, slice_rows

_MIN_LANE_NONZEROS = 20_000  # below this a thread costs more than it saves
_ROW_NONZEROS = 4  # what a row itself costs
_MAX_LANES = 16
_LANE_NONZEROS, _LANE_WORDS = 40_000, 2
_RANGE_BYTES = 2**19  # of a table, in one task


@dataclass
class Block:
    """Tidy count rows, each standing for `weights` documents.

    `memory` lasts from pass to pass only while a block stays in RAM. A function
    that finds it empty must work out again what it had kept there.
    """

    counts: sparse.csr_array
    weights: np.ndarray
    memory: dict[Any, Any] = field(default_factory=dict)

    def afresh(self) -> "Block":
        """Return the same rows, with nothing remembered."""
        return Block(self.counts, self.weights)

    def word_table(self, n_columns: int) -> np.ndarray:
        """Return a zeroed, padded words x columns table, valid until the next call."""
        key = f"word table {n_columns}"
        if key in self.memory:
            self.memory[key].fill(0)
        else:
            self.memory[key] = padded_zeros(self.counts.shape[1], n_columns, np.float32)
        return self.memory[key]


class Blocks(Protocol):
    """A corpus in blocks, wherever they live."""

    def map(self, function: Callable[..., Block], *arguments: Any) -> "Blocks":
        """Replace each block by `function(block, *arguments)`."""

    def total(self, function: Callable[..., tuple], *arguments: Any) -> tuple:
        """Add up `function(block, *arguments)`, a tuple of numbers, arrays or lists."""


def add_results(results: Sequence[tuple], thread_map: ThreadMap) -> tuple:
    """Add up blocks' results in order, overwriting the arrays of the first."""
    return tuple(_add(parts, thread_map) for parts in zip(*results, strict=True))


def _add(parts: tuple, thread_map: ThreadMap) -> Any:
    if not isinstance(parts[0], np.ndarray) or not parts[0].ndim:
        return reduce(add, parts)

    def add_range(rows: slice) -> None:
        for part in parts[1:]:
            parts[0][rows] += part[rows]

    thread_map(add_range, ranges(parts[0]) if len(parts) > 1 else [])
    return parts[0]


def ranges(table: np.ndarray) -> list[slice]:
    """Cut the rows of a table into tasks, by its size alone."""
    n_tasks = min(1 + table.nbytes // _RANGE_BYTES, _MAX_LANES)
    cuts = [len(table) * task // n_tasks for task in range(n_tasks + 1)]
    return [slice(*ends) for ends in pairwise(cuts)]


@dataclass
class Lanes:
    """Blocks in memory, run on threads.

    Their number depends on the data alone, so sums do not depend on `n_jobs`.
    """

    blocks: list[Block]
    thread_map: ThreadMap

    @classmethod
    def split(cls, whole: Block, thread_map: ThreadMap) -> "Lanes":
        """Cut a block into lanes, each worth the table of words that it will fill."""
        counts = whole.counts
        # Each lane clears, fills and adds a table of all the words, at every pass.
        worthwhile = min(
            (counts.nnz + _ROW_NONZEROS * counts.shape[0]) // _MIN_LANE_NONZEROS,
            max(2, counts.nnz // (_LANE_NONZEROS + _LANE_WORDS * counts.shape[1])),
            _MAX_LANES,
        )
        slices = row_slices(counts, 1 << max(0, worthwhile.bit_length() - 1))
        blocks = [
            Block(slice_rows(counts, rows), whole.weights[rows]) for rows in slices
        ]
        return cls(blocks, thread_map)

    def map(self, function: Callable[..., Block], *arguments: Any) -> "Lanes":
        return Lanes([function(b, *arguments) for b in self.blocks], self.thread_map)

    def total(self, function: Callable[..., tuple], *arguments: Any) -> tuple:
        results = self.thread_map(lambda b: function(b, *arguments), self.blocks)
        return add_results(results, self.thread_map)
