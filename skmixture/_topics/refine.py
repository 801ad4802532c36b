"""Passes of leave-one-out EM over a corpus, from a start to topics and their prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmixture._core.simd import padded_zeros
from skmixture._core.tall import total_by_ranges
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._mixing.dirichlets import DirichletMixture
from skmixture._mixing.tables import Words
from skmixture._topics.corners import tighten
from skmixture._topics.keywords import anchor
from skmixture._topics.merge import merge_plan
from skmixture._topics.options import Options
from skmixture._topics.passes import Pass, Totals, conclude_block, sweep_block
from skmixture._topics.smoothing import fit_word_prior
from skmixture._topics.sweep import extrapolate_words

PASSES_PER_ITERATION = 4  # one of LDA's iterations sweeps each document many times
_EXPLORING, _LEARNING = 12, 8  # passes
USUAL_PASSES = _EXPLORING + _LEARNING
_FEW_TOPICS = 6  # are cheap to weigh, and the shape of their mixture is slow to settle
_MOMENTUM = 0.92
# On small corpora counts can swing for ever, so a damped pass follows an overshoot.
_SWING, _DAMPING = 1e-3, -0.5
_FEW_WORDS = 100  # of a topic; too few to leave one out
_EVEN_WORDS = 100.0  # added to each topic's size, since a few words do not tell it
_FIXED_ITERATIONS = 3  # that learn the prior of topics that stay as they are
_MEMORY = 10  # documents for each kind, from pass to pass
_STRETCHES = 4
_ROWS_PER_KIND, _SAMPLE_ROWS = 30, 10_000  # for k-means; to merge and to tighten
_SINK = 0.07  # of a document's words, in the α of the topic that gathers common ones


class Topics(NamedTuple):
    """Expected counts, words x topics; their prior; and how the passes ended.

    `eta` smooths the counts, and `weights` is the mean of the documents' proportions.
    """

    counts: np.ndarray
    eta: float
    prior: DirichletMixture
    weights: np.ndarray
    perplexity: float
    n_iter: int
    converged: bool


class _Passes:
    """The word counts as the passes move them, with momentum."""

    def __init__(
        self,
        corpus: Corpus,
        start: np.ndarray,
        n_topics: int,
        options: Options,
        progress: Callable[[float], None],
    ) -> None:
        self.corpus, self.options, self.progress = corpus, options, progress
        self.blocks = corpus.blocks.map(Block.afresh)
        self.alpha, self.eta = options.working_priors(corpus, n_topics)
        # Left out of so few words, a word finds no topic, and all topics melt into one.
        self.own = min(1.0, corpus.length / (_FEW_WORDS * n_topics))
        self.history: list[float] = []
        self.merged: sparse.csr_array | None = None
        self._begin(start.shape[1], lambda words: start[words])

    def _begin(self, k: int, counts_of: Callable[[slice], np.ndarray]) -> None:
        shape = len(self.corpus.vocabulary), k
        latest, ahead = (padded_zeros(*shape, np.float32) for _ in range(2))

        def fill(words: slice) -> np.ndarray:
            latest[words, :k] = counts_of(words)
            ahead[words] = latest[words]
            return np.ones(words.stop - words.start, np.float32) @ latest[words]

        self.sizes = total_by_ranges(fill, latest, self.corpus.thread_map)[:k]
        self.k, self.momentum, self.latest, self.ahead = k, 0.0, latest, ahead

    @property
    def counts(self) -> np.ndarray:
        return self.latest[:, : self.k]

    def broadest(self) -> int:
        """Find the topic that is most like the corpus as a whole."""
        roots = np.sqrt(self.corpus.frequencies, dtype=np.float32)
        overlaps = total_by_ranges(
            lambda words: roots[words] @ np.sqrt(self.counts[words]),
            self.latest,
            self.corpus.thread_map,
        )
        return (overlaps / np.sqrt(self.sizes + 1e-30)).argmax()

    def regroup(
        self, of_words: sparse.csr_array, of_documents: sparse.csr_array
    ) -> None:
        """Go on with other topics, which are linear in these."""
        self._begin(of_words.shape[1], lambda words: self.counts[words] @ of_words)
        self.merged = of_documents

    def run(
        self,
        prior: DirichletMixture,
        weighed: tuple[float, float] | None = None,
        n_rows: int = 0,
    ) -> Totals:
        """Make a pass, which also returns the topic counts of about `n_rows` rows."""
        stride = n_rows and 1 + self.corpus.n_rows // n_rows
        plan = Pass(
            prior, self.momentum, self.merged, weighed, stride, len(self.history)
        )
        self.merged = None
        totals = self.sizes + len(self.ahead) * self.eta
        if self.options.keywords is not None:
            seen = self.corpus.vocabulary, self.corpus.word_counts
            totals *= self.options.keywords.penalties(*seen, self.sizes)
        words = Words.of(self.ahead, totals, self.eta, self.own)
        found = Totals(*self.blocks.total(sweep_block, words, plan))
        self.history.append(found.objective / self.corpus.word_counts.sum())
        self.progress(self.history[-1])
        if self.options.moves_topics:
            self._advance(found.word_counts)
        return found

    def _advance(self, new: np.ndarray) -> None:
        if self.options.keywords is not None:
            anchor(new, *self.options.keywords.locate(self.corpus.vocabulary))
        sizes, overshoot = extrapolate_words(
            new, self.latest, self.ahead, self.momentum, self.corpus.thread_map
        )
        swinging, self.sizes = overshoot > _SWING and self.momentum > 0, sizes[: self.k]
        self.momentum = _DAMPING if swinging else _MOMENTUM * (len(self.history) > 1)

    @property
    def settled(self) -> bool:
        """Whether passes gain under `tol` each; by pairs, since they may swing."""
        gain = (sum(self.history[-2:]) - sum(self.history[-4:-2])) / 4
        tol = self.options.tol * self.options.coarseness
        change = PASSES_PER_ITERATION * abs(gain) * np.exp(-self.history[-1])
        return gain <= tol or change < self.options.perplexity_tol


def _explore(
    passes: _Passes, n_topics: int, n_passes: int, rng: np.random.Generator
) -> DirichletMixture:
    """Fit LDA, merge spare topics away, tighten the rest, and start the kinds.

    While there are topics to spare, α is even, except that the broadest topic's is so
    large that it gathers the common words. Then each α follows its topic's size, or
    rare topics would swell.
    """
    corpus, options = passes.corpus, passes.options
    merge_at, tighten_at = (4 * n_passes - 1) // 7, n_passes - 2
    free = options.moves_topics and options.init is None and not options.n_named
    n_kinds = options.n_kinds(n_topics, corpus.n_documents)
    alpha, sink = np.full(passes.k, passes.alpha), passes.broadest()
    for step in range(n_passes):
        merging = passes.k > n_topics and step == merge_at
        tightening = free and step == tighten_at > merge_at
        n_rows = _ROWS_PER_KIND * n_kinds if step + 1 == n_passes else 0
        n_rows = _SAMPLE_ROWS if merging or tightening else n_rows
        found = passes.run(DirichletMixture.single(alpha), n_rows=n_rows)
        rows, weights = np.vstack(found.rows), np.concatenate(found.row_weights)
        if merging:
            held = rows * weights[:, None].astype(np.float32)
            plan = merge_plan(passes.counts, held, n_topics, corpus.thread_map)
            passes.regroup(plan, plan)
            rows = rows @ plan
        elif tightening:
            passes.regroup(*tighten(rows, passes.sizes))
        sizes = (
            np.ones(passes.k)
            if options.alpha or passes.k > n_topics
            else passes.sizes + _EVEN_WORDS
        )
        alpha = passes.alpha * (sizes / sizes.mean()).astype(float)
        if passes.k > n_topics and not options.alpha:
            alpha[sink] += min(_SINK * corpus.length / corpus.n_documents, alpha.sum())
    prior = DirichletMixture.single(alpha)
    if not n_kinds:
        return prior
    rows += alpha.astype(np.float32)
    rows /= rows.sum(axis=1, keepdims=True)
    return prior.with_kinds(rows, weights, n_kinds, rng, corpus.thread_map)


def _learn(passes: _Passes, prior: DirichletMixture, n_passes: int) -> DirichletMixture:
    """Learn the prior from a stretch of the rows a pass, and sweep them under it."""
    corpus, memory, proportions = passes.corpus, 0.0, []
    by_topics = _STRETCHES - max(_FEW_TOPICS - passes.k, 0)
    wanted = max(by_topics, 1) if len(prior.weights) > 1 else n_passes
    n_stretches = min(wanted, n_passes, 1 + corpus.n_rows // 200)
    for step in range(n_passes):
        turn = step % n_stretches
        found = passes.run(prior, (turn / n_stretches, (turn + 1) / n_stretches))
        if seen := found.sums[:, 0].sum():
            prior = prior.step(
                found.draws, found.sums, memory, background=not passes.options.alpha
            )
            proportions.append(found.proportions)
            memory = min(memory + seen, max(corpus.n_documents - seen, 0))
            if step < n_passes - n_stretches:  # move quickly, then average all rows
                memory = min(memory, _MEMORY * len(prior.weights))
    mean = np.sum(proportions[-n_stretches:], axis=0)
    return prior.with_mean(mean / mean.sum()) if len(prior.weights) > 1 else prior


def refine(
    corpus: Corpus,
    start: np.ndarray,
    n_topics: int,
    options: Options,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda objective: None,
) -> Topics:
    """Refine the word counts in `start`, for a corpus in whole words."""
    most = options.max_iter if options.moves_topics else _FIXED_ITERATIONS
    planned = USUAL_PASSES + _LEARNING * (n_topics <= _FEW_TOPICS)
    usual = planned / PASSES_PER_ITERATION / options.coarseness**0.2
    n_iter = min(most, max(round(usual), 4))
    passes = _Passes(corpus, start, n_topics, options, progress)
    n_passes = n_iter * PASSES_PER_ITERATION
    # A given α does not wait on the topics' sizes, and may start the kinds far off.
    share = (_LEARNING if options.alpha else _EXPLORING) / planned
    prior = _explore(passes, n_topics, round(share * n_passes), rng)
    prior = _learn(passes, prior, n_passes - len(passes.history))
    while n_iter < most and not passes.settled:
        n_iter += 1
        for _ in range(PASSES_PER_ITERATION):
            passes.run(prior, (0, 0))
    eta = passes.eta if options.eta else fit_word_prior(passes.counts, corpus.word_size)
    words = Words.of(
        passes.latest, passes.counts.sum(axis=0, dtype=float) + len(start) * eta, eta, 0
    )
    weights, evidence = passes.blocks.total(
        conclude_block, words, Pass(prior, weighed=(0, 0))
    )
    converged = passes.settled if options.moves_topics else options.max_iter > 0
    return Topics(
        passes.counts,
        eta,
        prior,
        weights / weights.sum(),
        float(np.exp(-evidence / corpus.word_counts.sum())),
        n_iter if options.moves_topics else min(options.max_iter, 1),
        bool(converged),
    )
