"""Words given a spike, with the repeats that real documents have."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from skmixture._core.emission import Multinomials
from skmixture._core.jit import inlined, kernel
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums
from skmixture._data.runs import as_rows

_PRECISIONS = 1e-2, 1e9
_FEW_REPEATS = 48  # multiplying these out is quicker than the gamma function
_DECISIVE = 5.0  # nats that a dispersion must gain: a one-sided test at about 0.001


@dataclass(frozen=True, eq=False)
class DirichletMultinomials(Multinomials):
    """A document of spike j draws its own distribution from Dirichlet(A pⱼ).

    Then it draws its words from that (Madsen, Kauchak and Elkan 2005). `dispersion`
    is 1 / (1 + A), the correlation of two words of a document; 0 is the multinomial.
    A word's first occurrence has its multinomial probability, and each repeat more.
    """

    dispersion: float = 0.0

    def log_normalisers(self, rows: sparse.csr_array) -> np.ndarray:
        """Return the terms beside `add_bursts` that all spikes share, for rows of X."""
        unseen = np.isin(rows.indices, self.vocabulary, invert=True) & (rows.data > 1)
        precision = 1 / self.dispersion - 1
        prior = precision * self.unseen_probability
        terms = np.zeros(rows.nnz)
        terms[unseen] = _log_burst(np.full(unseen.sum(), prior), rows.data[unseen])
        lengths = np.maximum(row_sums(rows), 1)
        return row_sums(rows, terms) - _log_burst(precision, lengths)


def add_bursts(
    rows: sparse.csr_array, word_table: np.ndarray, dispersion: float, out: np.ndarray
) -> None:
    """Add to `out` what repeats add to each row's log-probability under each spike."""
    entries, products = (rows.indptr, rows.indices, rows.data), np.ones(out.shape[1])
    _add_bursts(entries, word_table, 1 / dispersion - 1, products, out)


def fit_dispersion(rows: Block, probabilities: np.ndarray) -> float:
    """Return the likeliest dispersion, or 0 unless a likelihood ratio shows one.

    `probabilities` has that of each nonzero's word, in the spike of its row.
    """
    counts = rows.counts
    repeated = np.flatnonzero(counts.data > 1)
    # Each repeated nonzero is a word of its own, in one spike.
    starts = np.searchsorted(repeated, counts.indptr).astype(np.int32)
    words = np.arange(len(repeated), dtype=np.int32)
    repeats = as_rows(counts.data[repeated], words, starts, len(words))
    table = probabilities[repeated, None]
    lengths, kinds = np.unique(np.maximum(row_sums(counts), 1), return_inverse=True)
    documents = np.bincount(kinds, rows.weights)

    def loss(log_precision: float) -> float:
        precision, bursts = np.exp(log_precision), np.zeros((counts.shape[0], 1))
        add_bursts(repeats, table, 1 / (1 + precision), bursts)
        return documents @ _log_burst(precision, lengths) - rows.weights @ bursts[:, 0]

    best = minimize_scalar(loss, bounds=np.log(_PRECISIONS), options={"xatol": 0.02})
    return float(1 / (1 + np.exp(best.x))) if -best.fun > _DECISIVE else 0.0


def draw_bursts(
    lengths: np.ndarray, dispersion: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Break documents into runs of one word each, as Pólya's urn does.

    Returns the document and the size of every run.
    """
    documents, precision = np.flatnonzero(lengths), 1 / dispersion - 1
    left, runs = lengths[documents], [(documents[:0], lengths[:0])]
    while len(documents):
        sizes = 1 + rng.binomial(left - 1, rng.beta(1, precision, len(left)))
        runs.append((documents, sizes))
        documents, left = documents[left > sizes], (left - sizes)[left > sizes]
    documents, sizes = map(np.concatenate, zip(*runs, strict=True))
    return documents, sizes


def _log_burst(prior: np.ndarray | float, counts: np.ndarray) -> np.ndarray:
    """Return the log of ∏(1 + i / prior) over 0 < i < count."""
    return gammaln(prior + counts) - gammaln(prior + 1) - (counts - 1) * np.log(prior)


@kernel
def _add_bursts(
    rows: tuple,
    word_table: np.ndarray,
    precision: float,
    products: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add `_log_burst`; the repeats of small whole counts share their logarithms."""
    starts, words, values = rows
    n_rows, n_spikes = out.shape
    for row in range(n_rows):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            count, word = values[entry], np.uint64(words[entry])
            if count <= 1:
                continue
            if count > _FEW_REPEATS or count != np.floor(count):
                for spike in range(n_spikes):
                    prior = precision * word_table[word, spike]
                    ways = math.lgamma(prior + count) - math.lgamma(prior + 1)
                    out[row, spike] += ways - (count - 1) * np.log(prior)
                continue
            for repeat in range(1, int(count)):
                step, n_large = repeat / precision, 0
                for spike in range(n_spikes):
                    products[spike] *= 1 + step / word_table[word, spike]
                    n_large += products[spike] > 1e200
                if n_large:
                    _take_logs(products, out, row)
        if products[0] > 1:
            _take_logs(products, out, row)


@inlined
def _take_logs(products: np.ndarray, out: np.ndarray, row: int) -> None:
    for spike in range(len(products)):
        out[row, spike] += np.log(products[spike])
        products[spike] = 1
