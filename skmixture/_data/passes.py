"""Passes: map a function over blocks of rows, and add the results in a fixed order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from skmixture._core.simd import padded_empty
from skmixture._core.tall import ranges
from skmixture._core.threads import ThreadMap, even_tasks
from skmixture._data.runs import row_slices, slice_rows

_MIN_LANE_NONZEROS = 20_000  # below this a thread costs more than it saves
_ROW_NONZEROS = 4  # what a row itself costs
_TABLE = "word table"
_LANE_NONZEROS, _LANE_WORDS = 40_000, 2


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
        """Return the same rows, with nothing remembered but the room for a table."""
        room = {key: self.memory[key] for key in self.memory.keys() & {_TABLE}}
        return Block(self.counts, self.weights, room)

    def word_table(self, n_columns: int) -> np.ndarray:
        """Return a zeroed float32 table of words x columns, until the next call."""
        size = self.counts.shape[1] * n_columns
        # One memory serves every width: getting and freeing it is slow, and serial.
        if len(self.memory.get(_TABLE, ())) < size:
            self.memory[_TABLE] = padded_empty(1, size)[0]
        table = self.memory[_TABLE][:size]
        table.fill(0)
        return table.reshape(-1, n_columns)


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
    if len(parts) == 1 or getattr(parts[0], "ndim", 0) < 2:
        return reduce(add, parts)

    def add_range(rows: slice) -> None:
        for part in parts[1:]:
            parts[0][rows] += part[rows]

    thread_map(add_range, ranges(parts[0], len(parts) // 2))
    return parts[0]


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
        work = counts.nnz + _ROW_NONZEROS * counts.shape[0]
        # Each lane clears, fills and adds a table of all the words, at every pass.
        worthwhile = min(
            work // _MIN_LANE_NONZEROS,
            max(2, work // (_LANE_NONZEROS + _LANE_WORDS * counts.shape[1])),
        )
        slices = row_slices(counts, even_tasks(worthwhile))
        blocks = [
            Block(slice_rows(counts, rows), whole.weights[rows]) for rows in slices
        ]
        return cls(blocks, thread_map)

    def map(self, function: Callable[..., Block], *arguments: Any) -> "Lanes":
        return Lanes([function(b, *arguments) for b in self.blocks], self.thread_map)

    def total(self, function: Callable[..., tuple], *arguments: Any) -> tuple:
        results = self.thread_map(lambda b: function(b, *arguments), self.blocks)
        return add_results(results, self.thread_map)
