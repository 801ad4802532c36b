"""Passes over blocks that stay with Dask's workers.

No task changes its input, so a lost worker costs only a rerun. Graphs are written
out as layers, since `dask.delayed` takes longer to build a pass than to run it.
"""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from skmixture._core.threads import one_blas_thread, serial_map
from skmixture._data.passes import Block, add_results

_FAN_IN = 4  # results added by one task


def as_chunks(label: str, tasks: Iterable[tuple], *sources: Any) -> da.Array:
    """Make an array with a chunk for each task: (function, *keys of `sources`)."""
    name = f"{label.strip('_')}-{uuid4().hex}"
    layer: dict = {
        (name, place): Task((name, place), function, *map(TaskRef, keys))
        for place, (function, *keys) in enumerate(tasks)
    }
    graph = HighLevelGraph.from_collections(name, layer, sources)
    return da.Array(graph, name, [(1,) * len(layer)], meta=np.empty(0, object))


def _apply(label: str, functions: Sequence[Callable], source: da.Array) -> da.Array:
    # Tables ride inside each task. As a dependency they would draw blocks to them.
    return as_chunks(label, zip(functions, source.__dask_keys__(), strict=True), source)


def _add(first: tuple, *others: tuple) -> tuple:
    # Dask may need an input again, so the one that is overwritten is a copy.
    return add_results([tuple(map(copy.copy, first)), *others], serial_map)


def _sum(results: da.Array) -> tuple:
    while True:
        keys = results.__dask_keys__()
        starts = range(0, len(keys), _FAN_IN)
        tasks = [(_add, *keys[start : start + _FAN_IN]) for start in starts]
        results = as_chunks("add", tasks, results)
        if len(tasks) == 1:
            (total,) = results.to_delayed(optimize_graph=False)
            return _submit(total.compute)


def _submit(method: Callable) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return method(optimize_graph=False)


def _run(steps: tuple, block: Any) -> Any:
    with one_blas_thread:
        for function, arguments in steps:
            block = function(block, *arguments)
    return block


@dataclass
class LazyBlocks:
    """Blocks that each pass makes anew: from its chunk, by (function, arguments)."""

    chunks: da.Array
    steps: list[tuple]

    def map(self, function: Callable, *arguments: Any) -> "LazyBlocks":
        return replace(self, steps=[(*s, (function, arguments)) for s in self.steps])

    def each(self, function: Callable[..., Block], parts: list) -> "LazyBlocks":
        pairs = zip(self.steps, parts, strict=True)
        return replace(self, steps=[(*s, (function, (part,))) for s, part in pairs])

    def ready(self) -> "LazyBlocks":
        return self

    def total(self, function: Callable[..., tuple], *arguments: Any) -> tuple:
        runs = [partial(_run, s) for s in self.map(function, *arguments).steps]
        return _sum(_apply(function.__name__, runs, self.chunks))


@dataclass
class _Visited(Block):
    """A block after a pass, and what the pass returned."""

    result: tuple = ()

    def word_table(self, n_columns: int) -> np.ndarray:
        return self.afresh().word_table(n_columns)  # not worth carrying

    def __sizeof__(self) -> int:
        """Tell the scheduler what moving the block would cost."""
        return self.counts.data.nbytes + self.counts.indices.nbytes


def _visit(block: Block, function: Callable[..., tuple], arguments: tuple) -> _Visited:
    visited = _Visited(block.counts, block.weights, copy.deepcopy(block.memory))
    visited.result = function(visited, *arguments)
    return visited


class KeptBlocks(LazyBlocks):
    """Blocks that each pass leaves with the workers, with their `memory`."""

    def total(self, function: Callable[..., tuple], *arguments: Any) -> tuple:
        runs = [partial(_run, s) for s in self.map(_visit, function, arguments).steps]
        self.chunks = _submit(_apply(function.__name__, runs, self.chunks).persist)
        self.steps = [()] * len(runs)
        return _sum(_apply("result", [attrgetter("result")] * len(runs), self.chunks))
