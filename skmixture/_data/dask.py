"""Passes over a Dask array of row blocks, which stay where they are.

A block is read, tidied and swept inside one task, and nothing is kept between
passes. So a corpus need not fit in memory, and a lost worker costs only a rerun.
"""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from skmixture._core.threads import ThreadMap, one_blas_thread, serial_map
from skmixture._data.corpus import Corpus, prepare
from skmixture._data.passes import Block, add_results
from skmixture._data.validate import check_counts, check_weights

_FAN_IN = 4  # results added by one task


def _row_blocks(X: da.Array) -> da.Array:
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array of counts, got shape {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _run(steps: tuple, raw: Any, weights: Any, *parts: Any) -> Any:
    """Tidy one block, and put it through each (function, arguments) in turn.

    A number in place of the arguments picks one of the block's own `parts`.
    """
    if not raw.shape[0]:
        raw, weights = sparse.csr_array((1, raw.shape[1])), None
    if weights is not None and not np.any(weights):
        result = Block(check_counts(raw), np.zeros(raw.shape[0]))
    else:
        result = Block(check_counts(raw), check_weights(weights, raw.shape[0]))
    with one_blas_thread:
        for function, arguments in steps:
            own = isinstance(arguments, int)
            result = function(result, *([parts[arguments]] if own else arguments))
    return result


def _add(first: tuple, *others: tuple) -> tuple:
    # Dask may need an input again, so the one that is overwritten is a copy.
    return add_results([tuple(map(copy.copy, first)), *others], serial_map)


@dataclass
class LazyBlocks:
    """Delayed (counts, weights, *parts), and the steps that make blocks of them."""

    sources: list[tuple]
    steps: tuple = ()

    def map(self, function: Callable[..., Block], *arguments: Any) -> "LazyBlocks":
        return replace(self, steps=(*self.steps, (function, arguments)))

    def each(self, function: Callable[..., Block], parts: list) -> "LazyBlocks":
        step = (function, len(self.sources[0]) - 2)
        sources = [(*old, part) for old, part in zip(self.sources, parts, strict=True)]
        return LazyBlocks(sources, (*self.steps, step))

    def ready(self) -> "LazyBlocks":
        return self

    def total(self, function: Callable[..., tuple], *arguments: Any) -> tuple:
        # Tables ride inside each task. As a dependency they would draw blocks to them.
        run = partial(_run, (*self.steps, (function, arguments)))
        task = dask.delayed(run, name=function.__name__.strip("_"), pure=False)
        results = [task(*source) for source in self.sources]
        while True:
            groups = [
                results[at : at + _FAN_IN] for at in range(0, len(results), _FAN_IN)
            ]
            results = [dask.delayed(_add, pure=False)(*group) for group in groups]
            if len(results) == 1:
                break
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return results[0].compute()


def _census(block: Block) -> tuple[np.ndarray, float, int]:
    counts = block.counts if block.weights.all() else block.counts[block.weights > 0]
    used = np.zeros(counts.shape[1], bool)
    used[counts.indices] = True
    return used, block.weights.sum(), counts.shape[0]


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
    X = _row_blocks(X)
    rows = X.to_delayed().ravel()
    weights = [None] * len(rows)
    if sample_weight is not None:
        sample_weight = da.asarray(sample_weight)
        if sample_weight.chunks != X.chunks[:1]:
            if sample_weight.shape != X.shape[:1]:
                raise ValueError(
                    f"sample_weight has shape {sample_weight.shape}, "
                    f"expected {X.shape[:1]}."
                )
            sample_weight = sample_weight.rechunk(X.chunks[:1])
        weights = sample_weight.to_delayed()
    blocks = LazyBlocks(list(zip(rows, weights, strict=True)))
    used, weight, n_rows = blocks.total(_census)
    blocks = blocks.map(_scale_weights, n_rows / weight if weight < n_rows else 1.0)
    return prepare(blocks, np.flatnonzero(used), X.shape[1], aperture, rng, thread_map)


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
