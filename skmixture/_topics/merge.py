"""Merging the topics that lose least by it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmixture._core.agglomerate import agglomerate
from skmixture._core.tall import total_by_ranges
from skmixture._core.threads import ThreadMap

_RATE = 0.1  # of the topics, merged in one round


class _Groups(NamedTuple):
    sizes: np.ndarray
    overlaps: list[np.ndarray]
    labels: np.ndarray  # the group of each topic


def _overlap(counts: np.ndarray, thread_map: ThreadMap) -> np.ndarray:
    """Return the Bhattacharyya overlaps of columns of counts, not yet normalised."""

    def multiply(rows: slice) -> np.ndarray:
        roots = np.sqrt(counts[rows], dtype=np.float32)
        return roots.T @ roots

    return total_by_ranges(multiply, counts, thread_map).astype(float) + 1e-30


def choice_entropy(sizes: np.ndarray) -> np.ndarray:
    """Return, for each two topics, the entropy of their words' choice between them."""
    both, alone = sizes[:, None] + sizes, sizes * np.log(sizes)
    return both * np.log(both) - alone[:, None] - alone


def _costs(groups: _Groups) -> np.ndarray:
    costs = choice_entropy(groups.sizes)
    for power, overlap in enumerate(groups.overlaps, 1):
        norms = np.sqrt(overlap.diagonal())
        costs *= (1 - overlap / np.outer(norms, norms)) ** power
    return costs


def _merge(groups: _Groups, pairs: np.ndarray) -> _Groups:
    """Join pairs; the overlaps of a union are estimated from those of its parts."""
    (kept, emptied), places = pairs.T, np.arange(len(groups.sizes))
    left = np.delete(places, emptied)
    places[emptied] = kept

    def join(rows: np.ndarray) -> np.ndarray:
        rows = rows.copy()
        rows[kept] += rows[emptied]
        return rows[left]

    overlaps = []
    for overlap in groups.overlaps:
        overlaps.append(np.sqrt(join(join(overlap**2).T)))
        np.fill_diagonal(overlaps[-1], join(overlap.diagonal()))
    labels = np.searchsorted(left, places[groups.labels])
    return _Groups(join(groups.sizes), overlaps, labels)


def merge_plan(
    word_topic: np.ndarray,
    document_topic: np.ndarray,
    n_topics: int,
    thread_map: ThreadMap,
) -> sparse.csr_array:
    """Return the 0/1 matrix, old topics x `n_topics`, of a greedy merge of counts.

    Merging costs the entropy of the choice between two topics, discounted as far
    as they share words, and twice as far as they share documents.
    """
    sizes = np.ones(len(word_topic), np.float32) @ word_topic + np.float64(1e-30)
    overlaps = [_overlap(counts, thread_map) for counts in (word_topic, document_topic)]
    groups = _Groups(sizes, overlaps, np.arange(len(sizes)))
    labels = agglomerate(groups, n_topics, _costs, _merge, rate=_RATE).labels
    return sparse.eye_array(n_topics, dtype=np.float32, format="csr")[labels]
