"""Taking one batch of a stream into the topics."""

import numpy as np
from scipy.special import rel_entr

from skmixture._basis.subspace import find_subspace
from skmixture._core.simd import padded
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._topics.fit import COLD_MOMENTUM, describe_topics, sweep_block
from skmixture._topics.rank import spectral_rank

FAINT = 0.02  # of the mean size; a smaller topic counts as unused
_SURPRISING = 0.03
_PASSES = 3
# Early words were shared out between worse topics, so a word's shares follow its
# latest occurrences this many times faster than its total does.
_RECENCY = 4.0
_EARLY_ROWS = 2000
_FEW_WORDS, _MANY_WORDS = 1500, 10_000  # for each topic


def relative_sizes(word_counts: np.ndarray) -> np.ndarray:
    """Return the size of each column of counts, over the mean size."""
    sizes = np.ones(len(word_counts), np.float32) @ word_counts
    return sizes / sizes.mean()


def open_topics(
    word_counts: np.ndarray, batch: Corpus, epsilon: float, rng: np.random.Generator
) -> slice | np.ndarray:
    """Choose the topics that may take a batch's words.

    Unused topics open only as the batch has need, or several would split one subject.
    """
    sizes = relative_sizes(word_counts)
    n_used = int((sizes > FAINT).sum())
    if n_used == len(sizes):
        return slice(None)
    rank, _ = spectral_rank(find_subspace(batch, len(sizes), epsilon, rng))
    order = np.argsort(-sizes, kind="stable")
    surprising = _surprise(word_counts[:, order[:n_used]], batch) > _SURPRISING
    return order[: max(rank, n_used + surprising)]


def _surprise(word_counts: np.ndarray, batch: Corpus) -> float:
    """Return the nats a word, beyond chance, lost by the best mix of these topics."""
    topics = word_counts[batch.vocabulary] / word_counts.sum(axis=0, dtype=float) + 1e-9
    mix, frequencies = np.ones(topics.shape[1]), batch.frequencies
    for _ in range(20):
        mix *= (frequencies / (topics @ mix)) @ topics
    return rel_entr(frequencies, topics @ mix).sum() - len(topics) / batch.length


def absorb_batch(
    batch: Corpus,
    word_counts: np.ndarray,
    keep: float,
    gain: float,
    priors: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Share out a batch's words, and return those words' new counts by topic.

    `word_counts` is features x topics. Each word's total becomes keep·old + gain·batch.
    Also returns the batch's log-likelihood per word before the update.
    """
    (alpha, eta), old, k = priors, word_counts[batch.vocabulary], word_counts.shape[1]
    old_totals = np.ones(len(word_counts), np.float32) @ word_counts
    if (unused := old_totals == 0).any():  # give them faint counts from which to grow
        faint = rng.exponential(0.1 / unused.sum(), (len(old), unused.sum()))
        old[:, unused] = batch.word_counts[:, None] * faint
        old_totals += unused * old.sum(axis=0)
    n_words = max(int((word_counts[:, old_totals.argmax()] > 0).sum()), len(old))
    table = padded(old, np.float32)
    ones = np.ones(len(table), np.float32)
    tables = describe_topics(table, old_totals + n_words * eta, alpha, eta, 0)
    new, objective, _ = batch.blocks.total(sweep_block, tables, 0.0)

    before, added = old.sum(axis=1, dtype=float) + 1e-30, batch.word_counts + 1e-30
    after = keep * before + gain * added
    stale = (keep * before / after) ** max(1, _RECENCY * min(keep / gain, 1))
    kept = table * (stale * after / before).astype(np.float32)[:, None]
    elsewhere = keep * np.maximum(old_totals - ones @ old, 0) + n_words * eta
    for _ in range(_PASSES):
        np.multiply(new, np.float32(gain), out=table)
        table += kept
        totals = elsewhere + (ones @ table)[:k]
        tables = describe_topics(table, totals, alpha, eta, gain)
        new, _, _ = batch.blocks.total(sweep_block, tables, COLD_MOMENTUM)
    kept += new * ((1 - stale) * after / added).astype(np.float32)[:, None]
    return kept[:, :k], objective / batch.word_counts.sum()


def is_early(rows: Block, n_topics: int) -> bool:
    """Tell whether a stream's rows are still too few to have given a good start."""
    words = np.ceil(rows.counts.data).sum() / n_topics
    return words < _FEW_WORDS or (
        len(rows.weights) < _EARLY_ROWS and words < _MANY_WORDS
    )
