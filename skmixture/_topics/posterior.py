"""What a document says of its topic proportions, under a Dirichlet and under atoms."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from skmixture._core.simd import padded
from skmixture._data.products import project
from skmixture._data.rows import row_sums
from skmixture._topics.kernel import Documents, Tables, sweep, weigh_evidence

_MAX_SWEEPS, _MOMENTUM = 30, 0.6
_ROUNDING = 2e-6  # float32's error a word, taken off so that a bound stays a bound


class DirichletPosterior(NamedTuple):
    """Each row's topic counts, their chances of not being zero, and its evidence."""

    counts: np.ndarray
    presence: np.ndarray
    log_probability: np.ndarray


def topic_counts(counts: sparse.csr_array, tables: Tables) -> Documents:
    """Share out each row's words between fixed topics."""
    documents = Documents.blank(counts.shape[0], len(tables.alpha))
    sweep(counts, tables, documents, _MAX_SWEEPS, _MOMENTUM)
    return documents


def dirichlet_posterior(
    counts: sparse.csr_array, tables: Tables, alpha: np.ndarray
) -> DirichletPosterior:
    """Infer topic counts, and bound the probability of each row's words from below.

    The bound is variational, with the proportions integrated out. It needs
    E log Γ(α + n) for each topic's count n, and takes Jensen's inequality only over
    n > 0, which for a small α is far tighter than LDA's usual bound.
    """
    evidence = weigh_evidence(counts, tables, topic_counts(counts, tables))
    found, presence = (part[:, : len(alpha)].astype(float) for part in evidence[:2])
    rises = np.tile(np.log(alpha), (len(found), 1))
    several = np.nonzero((found > presence) & (presence > 0))
    priors = alpha[several[1]]
    rises[several] = gammaln(priors + found[several] / presence[several]) - gammaln(
        priors
    )
    lengths = row_sums(counts)
    bound = (presence * rises).sum(axis=1) + evidence.word_terms - _ROUNDING * lengths
    bound -= gammaln(alpha.sum() + lengths) - gammaln(alpha.sum())
    return DirichletPosterior(found, presence, bound)


def atom_table(coordinates: np.ndarray, word_topic: np.ndarray) -> np.ndarray:
    """Tabulate the log-probability of each word under each atom, padded."""
    table = padded(word_topic @ coordinates.T, np.float64)
    return np.log(np.maximum(table, 1e-300, out=table), out=table)


def atom_posterior(
    counts: sparse.csr_array, table: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's posterior over the atoms, and its exact log-probability."""
    joint = project(counts, table)[:, : len(weights)] + np.log(
        np.maximum(weights, 1e-300)
    )
    peaks = joint.max(axis=1, keepdims=True)
    joint -= peaks
    np.exp(np.maximum(joint, -60, out=joint), out=joint)
    sums = joint.sum(axis=1, keepdims=True)
    joint /= sums
    return joint, (peaks + np.log(sums))[:, 0]


def blend(
    by_atoms: np.ndarray,
    by_background: np.ndarray,
    background_weight: float | np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Mix two log-probabilities; also return the background's posterior share."""
    by_background = by_background + np.log(background_weight)
    both = np.logaddexp(by_atoms + np.log1p(-background_weight), by_background)
    return both, np.exp(by_background - both)
