"""Passes of leave-one-out EM over a corpus, from a start to topics and their prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._mixing.dirichlets import LEARNING, DirichletMixture
from skmixture._mixing.kernel import Effort, Rows, Words, weigh
from skmixture._topics.merge import merge_plan, overlap_of
from skmixture._topics.options import Options
from skmixture._topics.sweep import (
    MAX_ECHO,
    Documents,
    Sweeps,
    as_table,
    extrapolate_words,
    sweep,
)

PASSES_PER_ITERATION = 4  # one of LDA's iterations sweeps each document many times
USUAL_PASSES = 28
_MOMENTUM = 0.92
# On small corpora counts can swing for ever, so a damped pass follows an overshoot.
_SWING, _DAMPING = 1e-3, -0.5
COLD = Sweeps(3, 0.6, MAX_ECHO)  # for a block that remembers nothing
_SUMMING = Effort(max_words=128, tail=0.05)
_FEW_WORDS = 100  # of a topic; too few to tell its size, or to spare one
_MAX_PRECISION = 2  # of a row's α, in backgrounds; its own words chose that α
_MOST_STRETCHES = 7
_ROWS_PER_KIND = 30  # for k-means


class Topics(NamedTuple):
    """Expected counts, words x topics; their prior; and how the passes ended.

    `weights` is the mean of the documents' proportions.
    """

    counts: np.ndarray
    prior: DirichletMixture
    weights: np.ndarray
    n_iter: int
    converged: bool


class Pass(NamedTuple):
    """What one pass does, besides a sweep.

    Attributes
    ----------
    prior : DirichletMixture
        Its background is the α of rows that have not been weighed.
    momentum : float
        Of the documents' counts.
    merged : ndarray or None
        The plan by which topics were merged since the last pass.
    weighed : pair of floats or None
        The stretch of each block, as fractions, whose kinds are weighed afresh.
    stride : int
        If positive, every so many rows' topic counts are returned.
    """

    prior: DirichletMixture
    momentum: float = 0.0
    merged: np.ndarray | None = None
    weighed: tuple[float, float] | None = None
    stride: int = 0


class Totals(NamedTuple):
    """What a pass found; zero or empty where its `Pass` did not ask.

    `draws` and `sums` are those of `Evidence`, and `proportions` its weighted means.
    """

    word_counts: np.ndarray
    objective: float
    draws: np.ndarray
    sums: np.ndarray
    proportions: np.ndarray
    rows: list[np.ndarray]
    row_weights: list[np.ndarray]


def sweep_block(block: Block, words: Words, plan: Pass) -> Totals:
    """Sweep a block once, or several times if it remembers nothing."""
    rows, alpha = Rows.of(block.counts, block.weights), plan.prior.alphas[0]
    documents, sweeps = _recall(block, words, plan), Sweeps(1, plan.momentum, MAX_ECHO)
    stretch, n_rows = plan.weighed, len(block.weights)
    if Documents not in block.memory:
        stretch, sweeps = stretch and (0, 1), COLD._replace(most=2)
    learned = np.zeros(0), np.zeros(0), np.zeros(0)
    if stretch:
        if len(documents.alphas) < n_rows:
            documents = documents._replace(alphas=documents.alphas.repeat(n_rows, 0))
        part = slice(*(round(end * n_rows) for end in stretch))
        learned = _weigh_kinds(rows, words, plan.prior, documents, part)
    block.memory[Documents], out = documents, block.word_table(len(words.scale))
    objective = sweep(rows, words, documents, sweeps, out)
    kept = slice(None, None, plan.stride) if plan.stride else slice(0)
    counts = documents.latest[kept, : len(alpha)].copy()
    return Totals(out, objective, *learned, [counts], [block.weights[kept]])


def _recall(block: Block, words: Words, plan: Pass) -> Documents:
    """Return a block's documents as the last pass left them, or else infer them."""
    documents, alpha = block.memory.get(Documents), plan.prior.alphas[0]
    if documents is None:
        documents = Documents.blank(len(block.weights), alpha)
        sweep(Rows.of(block.counts, None), words, documents, COLD)
    elif plan.merged is not None:
        counts = documents.latest[:, : len(plan.merged)] @ plan.merged
        documents = Documents(as_table(counts), as_table(counts), as_table(alpha[None]))
    elif not plan.weighed:
        documents = documents._replace(alphas=as_table(alpha[None]))
    return documents


def total_proportions(block: Block, words: Words, plan: Pass) -> tuple[np.ndarray]:
    """Add up the rows' posterior means, as `transform` finds them but more roughly."""
    documents, rows = _recall(block, words, plan), Rows.of(block.counts, None)
    found = weigh(
        rows, words, plan.prior.components, documents.latest, documents.alphas, _SUMMING
    )
    return (block.weights @ found.means,)


def _weigh_kinds(
    rows: Rows, words: Words, prior: DirichletMixture, documents: Documents, part: slice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give some rows the α of their likely kinds, and return the prior's statistics."""
    rows = rows._replace(
        starts=rows.starts[part.start : part.stop + 1], weights=rows.weights[part]
    )
    alphas = documents.alphas[part]
    evidence = weigh(
        rows, words, prior.components, documents.latest[part], alphas, LEARNING
    )
    precisions = evidence.alphas @ np.ones(alphas.shape[1], np.float32)
    scales = np.minimum(
        1, np.float32(_MAX_PRECISION * prior.precisions[0]) / precisions
    )
    np.multiply(evidence.alphas, scales[:, None], out=alphas)
    return evidence.draws, evidence.sums, rows.weights @ evidence.means


def _stretches(n_topics: int, n_kinds: int) -> int:
    """Return over how many passes every row is weighed once.

    A few topics are cheap to weigh, and the shape of their mixture is slow to settle.
    """
    return (
        int(np.clip((n_topics / 4) ** 2, 1, _MOST_STRETCHES))
        if n_kinds
        else 2 * _MOST_STRETCHES
    )


def _has_settled(history: list[float], tol: float) -> bool:
    """Tell whether passes gain under `tol` each; by pairs, since they may swing."""
    return sum(history[-2:]) - sum(history[-4:-2]) <= 4 * tol


def refine(
    corpus: Corpus,
    start: np.ndarray,
    n_topics: int,
    options: Options,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda objective: None,
) -> Topics:
    """Refine the word counts in `start`, for a corpus in whole words.

    The first half of the planned passes is LDA, with each α in proportion to its
    topic's size; spare topics are merged away in it. In the second half the prior is
    learned, and each row is swept under the α of its kinds.
    """
    n_passes = PASSES_PER_ITERATION * (options.max_iter if options.moves_topics else 3)
    planned = min(USUAL_PASSES, n_passes)
    merge_at, learn_from = 2 * planned // 7, planned // 2
    (n_words, k), (alpha, eta) = start.shape, options.working_priors(corpus, n_topics)
    n_kinds = options.n_kinds(n_topics, corpus.n_documents)
    n_stretches, memory = (
        min(
            _stretches(n_topics, n_kinds),
            1 + corpus.n_rows // 200,
            planned - learn_from,
        ),
        0.0,
    )
    # Left out of so few words, a word finds no topic, and all topics melt into one.
    own = min(1.0, corpus.length / (_FEW_WORDS * n_topics))
    latest, ahead = as_table(start), as_table(start)
    totals, history, overshoot = latest.sum(axis=0), [], 0.0
    plan = Pass(DirichletMixture.single(np.full(k, alpha)))
    blocks = corpus.blocks.map(Block.afresh)
    for step in range(n_passes):
        merging = k > n_topics and step >= merge_at
        ending = step + 1 >= planned and (step + 1) % PASSES_PER_ITERATION == 0
        if merging or step + 1 == learn_from:
            plan = plan._replace(
                stride=1
                + corpus.n_rows // (_ROWS_PER_KIND * max(n_kinds, 300 * merging, 1))
            )
        words = Words.of(ahead, totals[:k] + n_words * eta, eta, own)
        found = Totals(*blocks.total(sweep_block, words, plan))
        history.append(found.objective / corpus.word_counts.sum())
        progress(history[-1])
        if options.moves_topics:
            totals = np.zeros_like(totals)
            overshoot = extrapolate_words(
                found.word_counts, latest, ahead, plan.momentum, totals
            )

        prior, merged = plan.prior, None
        momentum = (
            _DAMPING
            if overshoot > _SWING and plan.momentum > 0
            else _MOMENTUM * (step > 0)
        )
        if plan.weighed:
            if np.any(found.sums):
                prior = prior.step(
                    found.draws, found.sums, memory, background=not options.alpha
                )
                seen = found.sums[:, 0].sum()
                memory = (memory + seen) * max(1 - seen / corpus.n_documents, 0) / 2
        else:
            if merging:
                rows = (
                    np.vstack(found.rows) * np.concatenate(found.row_weights)[:, None]
                )
                merged = merge_plan(latest[:, :k], overlap_of(rows), n_topics)
                counts, k, momentum = latest[:, :k] @ merged, n_topics, 0.0
                latest, ahead = as_table(counts), as_table(counts)
                totals = latest.sum(axis=0)
            sizes = np.ones(k) if options.alpha or step < 3 else totals[:k] + _FEW_WORDS
            prior = DirichletMixture.single(alpha * (sizes / sizes.mean()))
            if step + 1 == learn_from and n_kinds:
                rows = np.vstack(found.rows)
                rows = (rows if merged is None else rows @ merged) + prior.alphas[0]
                rows /= rows.sum(axis=1, keepdims=True)
                prior = prior.with_kinds(
                    rows, np.concatenate(found.row_weights), n_kinds, rng
                )
        turn, weighed = (step + 1 - learn_from) % n_stretches, None
        if step + 1 >= learn_from:
            weighed = (turn / n_stretches, (turn + (step + 1 < planned)) / n_stretches)
        plan = Pass(prior, momentum, merged, weighed)
        if ending and (converged := _has_settled(history, options.tol)):
            break
    words = Words.of(latest, latest.sum(axis=0)[:k] + n_words * eta, eta, 0)
    (weights,) = blocks.total(total_proportions, words, plan)
    weights /= weights.sum()
    if not options.moves_topics:
        return Topics(
            start, prior, weights, min(options.max_iter, 1), options.max_iter > 0
        )
    return Topics(
        latest[:, :k], prior, weights, (step + 1) // PASSES_PER_ITERATION, converged
    )
