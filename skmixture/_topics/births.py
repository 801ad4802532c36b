"""What is new in a batch, and the topics that it seeds."""

from typing import NamedTuple

import numpy as np

from skmixture._core.parts import count_spares, group_rows
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

_SAMPLE_ROWS, _SAMPLE_NONZEROS = 1000, 15_000
_EM_STEPS = 8
_USUAL_NOVELTY = 0.1  # topics never predict real text so well that a batch adds nothing
_ROWS_PER_SEED = 10


class Known(NamedTuple):
    """A model's counts of a batch's words, its topics' lengths, and its smoothing."""

    counts: np.ndarray
    lengths: np.ndarray
    prior: float
    n_words: int
    penalties: np.ndarray | float = 1.0  # of named topics; see `Keywords.penalties`


class News(NamedTuple):
    """Rows of a batch, the part of each that is new, and that of the whole batch."""

    rows: Block
    by_row: np.ndarray
    novelty: float


def find_news(
    batch: Corpus, old: Known, expected: float, rng: np.random.Generator
) -> News:
    """Find the words that the batch's other rows predict better than the topics do.

    Words are drawn from a mixture of the two, whose weight is fitted by EM. A batch
    that is only more of the same gets the `expected` weight, its part of all the data.
    """
    rows = batch.sample(_SAMPLE_ROWS, _SAMPLE_NONZEROS, rng)
    counts, mass = rows.counts, old.prior * old.n_words
    values = counts.data * np.repeat(rows.weights, np.diff(counts.indptr))
    totals = np.bincount(counts.indices, values, counts.shape[1])
    table, lengths = old.counts + np.float32(old.prior), old.lengths + mass
    mix, frequencies = (
        (1 / lengths).astype(np.float32),
        batch.frequencies.astype(np.float32),
    )
    for _ in range(_EM_STEPS):
        mix *= (frequencies / (table @ mix)) @ table / lengths
    others = totals.sum() - rows.weights * row_sums(counts) + mass
    odds = (totals[counts.indices] - values + old.prior) / (table @ mix)[counts.indices]
    odds /= np.repeat(others, np.diff(counts.indptr))
    weight = _USUAL_NOVELTY  # where it stays if the two predict alike
    for _ in range(_EM_STEPS):
        news = weight * odds / (weight * odds + 1 - weight + 1e-12)
        weight = news @ values / values.sum()
    by_row = row_sums(counts, counts.data * news) / row_sums(counts)
    return News(rows, by_row, max(0, (weight - expected) / (1 - expected + 1e-9)))


def seed_topics(
    news: News, least: int, n_topics: int, rng: np.random.Generator
) -> np.ndarray:
    """Return word counts for new parts: `least`, or more for a novel batch."""
    (counts, weights), n_rows = (news.rows.counts, news.rows.weights), len(news.by_row)
    wanted = max(
        int(count_spares(n_topics) * max(news.novelty - _USUAL_NOVELTY, 0)),
        least,
    )
    most = min(wanted, 1 + int(n_rows / _ROWS_PER_SEED))
    if not most:
        return np.zeros((counts.shape[1], 0), np.float32)
    size = max(int(n_rows * news.novelty / 2), int(most * _ROWS_PER_SEED / 2))
    newest = np.argsort(-news.by_row, kind="stable")[:size]
    labels = group_rows(counts[newest], weights[newest], most, rng)
    return counts[newest].T @ (np.eye(labels.max() + 1)[labels] * weights[newest, None])
