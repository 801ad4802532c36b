"""From word counts to strictly positive distributions."""

import numpy as np

from skmixture._core.jit import kernel


def smooth_counts(counts: np.ndarray, prior: float) -> np.ndarray:
    """Add `prior` to a words x components table, and normalise each component.

    Words that no component has seen share one small mass, at most the Good-Turing
    estimate. A component without counts becomes the corpus's own distribution.
    """
    counts = np.ascontiguousarray(counts)
    by_word, sizes = np.zeros(len(counts)), np.zeros(counts.shape[1])
    _add_margins(counts, by_word, sizes)
    n_seen = int((by_word > 0).sum())
    n_unseen = len(counts) - n_seen
    n_rare = 1 + (by_word < 1.5).sum() - n_unseen
    odds = min(prior * n_unseen * (sizes > 0).sum(), n_rare) / sizes.sum()
    unseen_mass = min(odds / (1 + odds), 0.5)
    empty = (sizes == 0).astype(float)
    scales = (1 - unseen_mass) / (sizes + empty * sizes.sum() + n_seen * prior)
    out = np.empty(counts.shape)
    _fill(
        counts,
        by_word,
        empty,
        float(prior),
        scales,
        unseen_mass / max(n_unseen, 1),
        out,
    )
    return out


@kernel
def _add_margins(counts: np.ndarray, by_word: np.ndarray, sizes: np.ndarray) -> None:
    """Add up the rows and the columns, in float64."""
    for word in range(len(by_word)):
        row_total = 0.0
        for component in range(len(sizes)):
            row_total += counts[word, component]
            sizes[component] += counts[word, component]
        by_word[word] = row_total


@kernel
def _fill(
    counts: np.ndarray,
    by_word: np.ndarray,
    empty: np.ndarray,
    prior: float,
    scales: np.ndarray,
    unseen: float,
    out: np.ndarray,
) -> None:
    """Write each word's smoothed probabilities, in one pass over the table."""
    for word in range(len(by_word)):
        overall = by_word[word]
        for component in range(len(scales)):
            count = counts[word, component] + prior + empty[component] * overall
            out[word, component] = count * scales[component] if overall else unseen
