"""Exact EM for the Dirichlet-multinomial mixture, where its dispersion is strong.

The search takes a spike for the mean of its rows, which a few bursts can sway. The
likelihood counts each burst about once (Minka 2000).
"""

import numpy as np
from scipy.special import digamma, softmax

from skmixture._clusters.counts import Spikes, best_pseudocount
from skmixture._clusters.emission import add_bursts
from skmixture._clusters.refine import Fit
from skmixture._core.simd import padded
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.products import word_table
from skmixture._data.rows import row_sums

_N_PASSES = 10
_NEGLIGIBLE = 1e-4  # responsibility


def maximise_likelihood(corpus: Corpus, start: Fit) -> Fit:
    """Refit the spikes, whose counts become the expected bursts of each word."""
    spikes, precision = start.spikes, 1 / start.dispersion - 1
    blocks = corpus.in_words(corpus.word_size).blocks
    for _ in range(_N_PASSES):
        table = _probabilities(spikes)
        logs = word_table(np.log, table, table.shape[1], corpus.thread_map)
        bursts, sizes, exposure = blocks.total(
            _count_bursts, table, logs, spikes.sizes, precision
        )
        words, lengths = padded(bursts, np.float32), np.einsum("ij->j", bursts)
        spikes = spikes._replace(words=words, lengths=lengths, sizes=sizes)
        spikes, precision = spikes.keep(sizes > 0), lengths.sum() / exposure
    return start._replace(spikes=spikes)


def _probabilities(spikes: Spikes) -> np.ndarray:
    prior = np.float64(best_pseudocount(spikes, len(spikes.words)))
    norms = spikes.lengths + prior * len(spikes.words)
    return word_table(
        lambda counts: (counts + prior) / norms,
        spikes.table,
        len(norms),
        spikes.thread_map,
    )


def _count_bursts(
    block: Block,
    table: np.ndarray,
    logs: np.ndarray,
    sizes: np.ndarray,
    precision: float,
) -> tuple:
    counts = block.counts
    joint = counts @ logs
    add_bursts(counts, table, 1 / (1 + precision), joint)
    responsibilities = softmax(joint + np.log(sizes), axis=1)
    responsibilities[responsibilities < _NEGLIGIBLE] = 0
    bursts = np.zeros(table.shape)
    for spike, parts in enumerate(responsibilities.T * block.weights):
        rows = counts[parts > 0]
        repeated = np.flatnonzero(rows.data > 1)  # a single word is a single burst
        prior, values = (
            precision * table[rows.indices[repeated], spike],
            rows.data[repeated],
        )
        rows.data[repeated] = prior * (digamma(prior + values) - digamma(prior))
        bursts[:, spike] = parts[parts > 0] @ rows
    exposures = digamma(precision + row_sums(counts)) - digamma(precision)
    return bursts, block.weights @ responsibilities, block.weights @ exposures
