"""Passes of leave-one-out EM over a corpus, from a start to fitted topics."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmixture._core.simd import padded
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums
from skmixture._topics.kernel import Documents, Tables, push_words, sweep
from skmixture._topics.merge import merge_plan, overlap_of

USUAL_PASSES = 40
_MOMENTUM = 0.92
_DAMPED_FROM, _DAMPING = 60, -0.5  # on small corpora, counts can swing for ever
# The words of a real document are not independent, so each says less of it than the
# model supposes. Taking out a little more than a word predicts held-out text better.
_OWN_DOCUMENT = 1.3
_HEAT, _COOLING_PASSES = 2.5, 28  # η starts so many times too large, and falls
_MERGE_PASS = 9
_COLD_SWEEPS, COLD_MOMENTUM = 5, 0.6  # for a block that remembers nothing


class Settings(NamedTuple):
    """The user's choices; a prior of None is left to the data."""

    alpha: float | None
    eta: float | None
    max_iter: int
    tol: float

    def working_priors(self, corpus: Corpus, n_topics: int) -> tuple[float, float]:
        """Return α and η for the passes.

        Learning them here too predicts no better, and lets the topics drift outward.
        """
        alpha = self.alpha or min(0.1, 10 / n_topics) * corpus.word_size
        return alpha, self.eta or 0.04 * corpus.word_size


class Topics(NamedTuple):
    """Expected counts, words x topics, and how the passes ended."""

    counts: np.ndarray
    n_iter: int
    converged: bool


def describe_topics(
    word_topic: np.ndarray, totals: np.ndarray, alpha: float, eta: float, own: float
) -> Tables:
    """Describe topics whose `totals` include the prior, and `own` times the batch."""
    scale, alphas = (
        padded(v, np.float32) for v in (1 / totals, np.full(len(totals), alpha))
    )
    return Tables(word_topic, scale, alphas, float(eta), float(own), _OWN_DOCUMENT)


def sweep_block(
    block: Block,
    tables: Tables,
    momentum: float,
    merge: np.ndarray | None = None,
    merging: bool = False,
) -> tuple[np.ndarray, float, np.ndarray]:
    """Sweep a block, and return its word counts and its log-likelihood.

    `merge` is the plan that was applied since the last pass. With `merging`, one is
    about to be made, and the topics' overlap in documents is returned for it.
    """
    width, n_sweeps = len(tables.alpha), 1
    if "documents" not in block.memory:
        block.memory["documents"] = Documents.blank(len(block.weights), width)
        lengths = row_sums(block.counts)
        block.memory["words"] = (block.weights * lengths, np.maximum(lengths - 1, 0))
        n_sweeps, momentum = _COLD_SWEEPS, COLD_MOMENTUM
    elif merge is not None:
        merged = block.memory["documents"].latest[:, : len(merge)] @ merge
        block.memory["documents"] = Documents(
            padded(merged, np.float32), padded(merged, np.float32)
        )
    out, documents = block.word_table(width), block.memory["documents"]
    objective = sweep(
        block.counts, tables, documents, n_sweeps, momentum, block.weights, out
    )
    words, others = block.memory["words"]
    objective -= (words * np.log(others + tables.alpha.sum())).sum()
    rows = slice(None if merging else 0)
    overlap = overlap_of(
        documents.latest[rows] * block.weights[rows, None].astype(np.float32)
    )
    return out, objective, overlap


def _terseness(corpus: Corpus, n_topics: int) -> float:
    """Tell, from 0 to 1, how far documents are a few words each, all of them common.

    A sparse prior then locks each document to one topic, and a looser one predicts
    better. Where words are rare, it is the sparse prior that ties them together.
    """
    short = (7 - corpus.length / corpus.n_documents) / 4
    common = corpus.length / (10 * n_topics * len(corpus.vocabulary))
    return float(np.clip(short, 0, 1) * min(common, 1))


def _has_settled(history: list[float], tol: float) -> bool:
    """Tell whether the objective is flat, or after damping swings without gain."""
    if len(history) >= _DAMPED_FROM + 20:
        return sum(history[-10:]) - sum(history[-20:-10]) <= 100 * tol
    return np.ptp(history[-4:]) <= 3 * tol


def refine_topics(
    corpus: Corpus,
    start: np.ndarray,
    n_topics: int,
    settings: Settings,
    progress: Callable[[float], None],
    *,
    explore: bool = True,
) -> Topics:
    """Refine the word counts in `start`, merging down to `n_topics` on the way.

    With `explore`, early passes are smoothed more, which finds better optima.
    """
    n_words, k = start.shape
    alpha, eta = settings.working_priors(corpus, n_topics)
    terse = 0.0 if settings.alpha else _terseness(corpus, n_topics)
    alpha, own_document = alpha * (1 + 5 * terse), _OWN_DOCUMENT + 0.2 * terse
    cooling = min(_COOLING_PASSES, settings.max_iter * 2 // 3) if explore else 0
    latest, pushed = padded(start, np.float32), padded(start, np.float32)
    totals, merge, momentum = pushed.sum(axis=0), None, 0.0
    blocks = corpus.blocks.map(Block.afresh)
    history: list[float] = []
    for step in range(settings.max_iter):
        heated = eta * _HEAT ** max(0, 1 - (step + 1) / (cooling + 1))
        tables = describe_topics(
            pushed, totals[:k] + n_words * heated, alpha, heated, 1
        )
        tables = tables._replace(own_document=own_document)
        merging = k > n_topics and step >= min(_MERGE_PASS, cooling // 2)
        new, objective, overlap = blocks.total(
            sweep_block, tables, momentum, merge, merging
        )
        history.append(objective / corpus.word_counts.sum())
        progress(history[-1])
        push_words(new, latest, pushed, momentum, totals)
        merge, momentum = None, _MOMENTUM if step else 0.0
        if step >= _DAMPED_FROM:
            momentum = _DAMPING
        if merging:
            merge = merge_plan(latest[:, :k], overlap[:k, :k], n_topics)
            merged, k, momentum = latest[:, :k] @ merge, n_topics, 0.0
            latest, pushed = padded(merged, np.float32), padded(merged, np.float32)
            totals = pushed.sum(axis=0)
        if step >= cooling + 3 and _has_settled(history, settings.tol):
            return Topics(latest[:, :k], step + 1, True)
    return Topics(latest[:, :k], settings.max_iter, False)
