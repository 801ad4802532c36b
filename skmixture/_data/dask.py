"""From a Dask array to a corpus, and a model's methods on its blocks."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from scipy import sparse

from skmixture._core.threads import ThreadMap, even_tasks, serial_map
from skmixture._data.corpus import Corpus, canonical_block, prepare, require_words
from skmixture._data.dask_blocks import KeptBlocks, LazyBlocks, as_chunks
from skmixture._data.passes import Block
from skmixture._data.runs import slice_rows, stack_rows
from skmixture._data.validate import check_counts, check_weights

# Sizes count nonzeros and rows. They alone lay a corpus out, so schedulers agree.
_MAX_KEPT = 2**24  # no more than a large block
_MIN_TASK = 2**18  # worth Dask's own cost, and a table of the words
_LAZY_TASK = 2**20


def _row_blocks(X: da.Array) -> da.Array:
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array of counts, got shape {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _read(X: da.Array, sample_weight: Any) -> da.Array:
    """Return an array with a tidy `Block` in each chunk."""
    sources = [_row_blocks(X)]
    if sample_weight is not None:
        sample_weight = da.asarray(sample_weight)
        if sample_weight.chunks != X.chunks[:1]:
            if sample_weight.shape != X.shape[:1]:
                raise ValueError(
                    f"sample_weight has shape {sample_weight.shape}, "
                    f"expected {X.shape[:1]}."
                )
            sample_weight = sample_weight.rechunk(X.chunks[:1])
        sources.append(sample_weight)
    inputs = list(
        zip(*(source.to_delayed().ravel() for source in sources), strict=True)
    )
    tasks = [(_tidy, *(part.key for part in parts)) for parts in inputs]
    return as_chunks("tidy", tasks, *inputs[0])  # an array's parts share one graph


def _tidy(raw: Any, weights: Any = None) -> Block:
    if not raw.shape[0]:
        return Block(sparse.csr_array(raw.shape), np.ones(0))
    counts = check_counts(raw)
    if weights is not None and not np.any(weights):
        return Block(counts[:0], np.ones(0))
    weights = check_weights(weights, raw.shape[0])
    if weights.all():
        return Block(counts, weights)
    return Block(counts[weights > 0], weights[weights > 0])


def _census(block: Block) -> tuple[np.ndarray, float, int, list[int]]:
    used, n_rows = np.zeros(block.counts.shape[1], bool), len(block.weights)
    used[block.counts.indices] = True
    return used, block.weights.sum(), n_rows, [int(block.counts.nnz) + n_rows]


def _lay_out(chunks: da.Array, sizes: list[int]) -> LazyBlocks:
    """Cut a small corpus evenly and keep it; in a large one, join small blocks."""
    ends = np.cumsum(sizes)
    starts, size = ends - sizes, int(ends[-1])
    if kept := size <= _MAX_KEPT:
        n_tasks = max(2, even_tasks(size // _MIN_TASK))
        cuts = np.arange(n_tasks) * size // n_tasks
    else:
        cuts = starts[np.unique(starts // _LAZY_TASK, return_index=True)[1]]
    keys, tasks = chunks.__dask_keys__(), []
    for start, stop in pairwise(np.unique([*cuts, size])):
        run = slice(ends.searchsorted(start, "right"), starts.searchsorted(stop))
        spans = np.array([start, stop]) - starts[run, None]
        tasks.append((partial(_join, spans), *keys[run]))
    Blocks = KeptBlocks if kept else LazyBlocks
    return Blocks(as_chunks("join", tasks, chunks), [()] * len(tasks))


def _join(spans: np.ndarray, *blocks: Block) -> Block:
    """Stack the rows that start within each block's span of nonzeros and rows."""
    counts, weights = [], []
    for block, span in zip(blocks, spans, strict=True):
        starts = block.counts.indptr[:-1] + np.arange(len(block.weights))
        rows = slice(*starts.searchsorted(span))
        counts.append(slice_rows(block.counts, rows))
        weights.append(block.weights[rows])
    return Block(stack_rows(counts, serial_map), np.concatenate(weights))


def _scale_weights(block: Block, factor: float) -> Block:
    return Block(block.counts, block.weights * factor)


def corpus_on_dask(
    X: da.Array,
    sample_weight: Any,
    aperture: int | None,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Corpus:
    """Prepare a Dask array for a fit, as `corpus_in_memory` does a matrix."""
    chunks = _read(X, sample_weight)
    blocks = LazyBlocks(chunks, [()] * chunks.npartitions)
    used, weight, n_rows, sizes = blocks.total(_census)
    require_words(vocabulary := np.flatnonzero(used))
    blocks = _lay_out(chunks, sizes).map(_scale_weights, max(n_rows / weight, 1.0))
    blocks = blocks.map(canonical_block, vocabulary)
    return prepare(blocks, vocabulary, X.shape[1], aperture, rng, thread_map)


def _apply(
    check: Callable, method: Callable, empty: np.ndarray, block: Any
) -> np.ndarray:
    return method(check(block)) if block.shape[0] else empty


def map_blocks(check: Callable, method: Callable, X: da.Array) -> da.Array:
    """Lazily apply a row-wise method to each block of X, after `check`."""
    X = _row_blocks(X)
    empty = method(sparse.csr_array((1, X.shape[1])))[:0]
    return X.map_blocks(
        partial(_apply, check, method, empty),
        token="transform",
        chunks=(X.chunks[0], *[(size,) for size in empty.shape[1:]]),
        drop_axis=[1] if empty.ndim == 1 else [],
        meta=empty,
    )
