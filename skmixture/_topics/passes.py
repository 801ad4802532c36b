"""What a pass of the topic model does to one block of rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmixture._data.passes import Block
from skmixture._data.rows import row_sums
from skmixture._mixing.dirichlets import LEARNING, DirichletMixture
from skmixture._mixing.tables import Effort, Rows, Words
from skmixture._mixing.weigh import weigh
from skmixture._topics.sweep import (
    MAX_ECHO,
    Documents,
    Sweeps,
    as_table,
    sweep,
)

COLD = Sweeps(3, 0.6, MAX_ECHO)  # for a block that remembers nothing
_CUTOFF = 0.01
_SPARSE_PRECISION = 25  # the default Σα starts at 20 or less
_SUMMING = Effort(max_words=32, tail=0.15, scored=True)


class Pass(NamedTuple):
    """What one pass does, besides a sweep.

    Attributes
    ----------
    prior : DirichletMixture
        Its background is the α of rows that have not been weighed.
    momentum : float
        Of the documents' counts.
    merged : sparse array or None
        The matrix that maps documents' counts, if topics changed since the last pass.
    weighed : pair of floats or None
        The stretch of each block, as fractions, whose kinds are weighed afresh.
    stride : int
        If positive, every so many rows' topic counts are returned.
    turn : int
        The number of passes before this one.
    """

    prior: DirichletMixture
    momentum: float = 0.0
    merged: sparse.csr_array | None = None
    weighed: tuple[float, float] | None = None
    stride: int = 0
    turn: int = 0

    def skipping(self, sweeps: Sweeps) -> Sweeps:
        """Let sweeps skip topics, unless the prior spreads documents over many."""
        cutoff = _CUTOFF if self.prior.precisions[0] < _SPARSE_PRECISION else 0.0
        return sweeps._replace(cutoff=cutoff, turn=self.turn)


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
        stretch, sweeps = stretch and (0, 1), COLD._replace(most=2 if plan.turn else 1)
    learned = np.zeros(0), np.zeros(0), np.zeros(0)
    if stretch:
        if len(documents.alphas) < n_rows:
            documents = documents._replace(alphas=documents.alphas.repeat(n_rows, 0))
        part = slice(*(round(end * n_rows) for end in stretch))
        learned = _weigh_kinds(rows, words, plan.prior, documents, part)
    block.memory[Documents], out = documents, block.word_table(len(words.scale))
    objective = sweep(rows, words, documents, plan.skipping(sweeps), out)
    kept = slice(None, None, plan.stride) if plan.stride else slice(0)
    counts = documents.latest[kept, : len(alpha)].copy()
    return Totals(out, objective, *learned, [counts], [block.weights[kept]])


def _recall(block: Block, words: Words, plan: Pass) -> Documents:
    """Return a block's documents as the last pass left them, or else infer them."""
    documents, alpha = block.memory.get(Documents), plan.prior.alphas[0]
    if documents is None:
        documents = Documents.blank(len(block.weights), alpha)
        sweep(Rows.of(block.counts, None), words, documents, plan.skipping(COLD))
    elif plan.merged is not None:
        counts = documents.latest[:, : plan.merged.shape[0]] @ plan.merged
        latest = as_table(np.maximum(counts, 0, out=counts))
        documents = Documents(latest, as_table(latest), as_table(alpha[None]))
    elif not plan.weighed:
        documents = documents._replace(alphas=as_table(alpha[None]))
    return documents


def conclude_block(block: Block, words: Words, plan: Pass) -> tuple[np.ndarray, float]:
    """Total the rows' means and evidence, found as for new rows but more roughly."""
    documents, rows = _recall(block, words, plan), Rows.of(block.counts, None)
    found = weigh(
        rows, words, plan.prior.components, documents.latest, documents.alphas, _SUMMING
    )
    means = documents.posterior_means(found, row_sums(block.counts))
    return block.weights @ means, block.weights @ found.log_evidence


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
    # A row's own words chose its α, and would vouch for themselves through a sharp one.
    # That sways the topics less, the more words and topics there are.
    k, ones = prior.alphas.shape[1], np.ones(alphas.shape[1], np.float32)
    most = np.minimum(k * max(0.5, k / 14), 0.7 * (documents.latest[part] @ ones))
    scales = np.minimum(1, most / (evidence.alphas @ ones))
    np.multiply(evidence.alphas, scales[:, None], out=alphas)
    return evidence.draws, evidence.sums, rows.weights @ evidence.means
