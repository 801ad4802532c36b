"""Exact EM for the Dirichlet-multinomial mixture, where its dispersion is strong.

The search takes a spike for the mean of its rows, which a few bursts can sway. The
likelihood counts each burst about once (Minka 2000).
"""

import numpy as np
from scipy.special import digamma, softmax

from skmixture._clusters.counts import Spikes, best_pseudocount
from skmixture._clusters.emission import add_bursts
from skmixture._clusters.refine import Fit
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

_N_PASSES = 10
_NEGLIGIBLE = 1e-4  # responsibility


def maximise_likelihood(corpus: Corpus, start: Fit) -> Fit:
    """Refit the spikes, whose counts become the expected bursts of each word."""
    spikes, precision = start.spikes, 1 / start.dispersion - 1
    blocks = corpus.in_words(corpus.word_size).blocks
    for _ in range(_N_PASSES):
        table = spikes.table.astype(float) + best_pseudocount(spikes, len(spikes.words))
        table /= table.sum(axis=0)
        bursts, sizes, exposure = blocks.total(
            _count_bursts, table, spikes.sizes, precision
        )
        spikes = Spikes.from_table(bursts, sizes)._replace(slots=spikes.slots)
        spikes, precision = spikes.keep(sizes > 0), bursts.sum() / exposure
    return start._replace(spikes=spikes)


def _count_bursts(
    block: Block, table: np.ndarray, sizes: np.ndarray, precision: float
) -> tuple:
    counts = block.counts
    joint = counts @ np.log(table)
    add_bursts(counts, table, 1 / (1 + precision), joint)
    responsibilities = softmax(joint + np.log(sizes), axis=1)
    responsibilities[responsibilities < _NEGLIGIBLE] = 0
    bursts = np.zeros(table.shape)
    for spike, parts in enumerate(responsibilities.T * block.weights):
        rows = counts[parts > 0]
        prior = precision * table[rows.indices, spike]
        expected = prior * (digamma(prior + rows.data) - digamma(prior))
        rows.data = np.minimum(rows.data, expected)
        bursts[:, spike] = parts[parts > 0] @ rows
    exposures = digamma(precision + row_sums(counts)) - digamma(precision)
    return bursts, block.weights @ responsibilities, block.weights @ exposures
