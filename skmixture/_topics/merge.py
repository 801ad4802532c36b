"""Merging the topics that lose least by it."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from skmixture._core.agglomerate import agglomerate, merging_matrix


class _Groups(NamedTuple):
    sizes: np.ndarray
    overlaps: list[np.ndarray]
    plan: np.ndarray


def _overlap(counts: np.ndarray) -> np.ndarray:
    """Return the Bhattacharyya overlaps of columns of counts, not yet normalised."""
    roots = np.sqrt(counts)
    return (roots.T @ roots).astype(float) + 1e-30


def _costs(groups: _Groups) -> np.ndarray:
    both = groups.sizes[:, None] + groups.sizes
    costs = both * (entr(groups.sizes / both) + entr(groups.sizes / both).T)
    for power, overlap in enumerate(groups.overlaps, 1):
        norms = np.sqrt(overlap.diagonal())
        costs *= (1 - overlap / np.outer(norms, norms)) ** power
    return costs


def _merge(groups: _Groups, pairs: np.ndarray) -> _Groups:
    """Join pairs; the overlaps of a union are estimated from those of its parts."""
    matrix, overlaps = merging_matrix(len(groups.sizes), pairs), []
    for overlap in groups.overlaps:
        overlaps.append(np.sqrt(matrix.T @ overlap**2 @ matrix))
        np.fill_diagonal(overlaps[-1], overlap.diagonal() @ matrix)
    return _Groups(groups.sizes @ matrix, overlaps, groups.plan @ matrix)


def merge_plan(
    word_topic: np.ndarray, document_topic: np.ndarray, n_topics: int
) -> np.ndarray:
    """Return the 0/1 matrix, old topics x `n_topics`, of a greedy merge of counts.

    Merging costs the entropy of the choice between two topics, discounted as far
    as they share words, and twice as far as they share documents.
    """
    sizes = word_topic.sum(axis=0, dtype=float) + 1e-30
    groups = _Groups(
        sizes, [_overlap(word_topic), _overlap(document_topic)], np.eye(len(sizes))
    )
    return agglomerate(groups, n_topics, _costs, _merge, rate=0.02).plan.astype(
        np.float32
    )
