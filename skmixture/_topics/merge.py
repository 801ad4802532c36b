"""Merging the topics that lose least by it."""

import numpy as np
from scipy.special import entr


def overlap_of(counts: np.ndarray) -> np.ndarray:
    """Return the Bhattacharyya overlaps of columns of counts, not yet normalised."""
    roots = np.sqrt(counts)
    return (roots.T @ roots).astype(float)


def merge_plan(
    word_topic: np.ndarray, document_overlap: np.ndarray, n_topics: int
) -> np.ndarray:
    """Return the 0/1 matrix, old topics x `n_topics`, of a greedy merge.

    Merging costs the entropy of the choice between two topics, discounted as far
    as they share words, and as far as they share documents.
    """
    sizes = word_topic.sum(axis=0, dtype=float) + 1e-30
    overlaps = [overlap_of(word_topic) + 1e-30, document_overlap + 1e-30]
    plan = np.eye(len(sizes), dtype=np.float32)
    while len(sizes) > n_topics:
        both = sizes[:, None] + sizes
        cost = both * (entr(sizes / both) + entr(sizes / both).T)
        for overlap in overlaps:
            norms = np.sqrt(overlap.diagonal())
            cost *= 1 - overlap / np.outer(norms, norms)
        np.fill_diagonal(cost, np.inf)
        kept, gone = np.unravel_index(cost.argmin(), cost.shape)
        for overlap in overlaps:
            own = overlap[kept, kept] + overlap[gone, gone]
            overlap[kept] = overlap[:, kept] = np.hypot(overlap[kept], overlap[gone])
            overlap[kept, kept] = own
        sizes[kept] += sizes[gone]
        plan[:, kept] += plan[:, gone]
        rest = np.arange(len(sizes)) != gone
        sizes, plan = sizes[rest], plan[:, rest]
        overlaps = [overlap[rest][:, rest] for overlap in overlaps]
    return plan
