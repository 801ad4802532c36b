"""The number of spikes: no more than held-out documents support, or exactly k."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from skmixture._basis.subspace import Subspace, find_subspace
from skmixture._clusters.counts import Spikes, best_pseudocount
from skmixture._clusters.emission import add_bursts
from skmixture._clusters.refine import Effort, Fit, refine
from skmixture._clusters.start import (
    SAMPLE_NONZEROS,
    SAMPLE_ROWS,
    basis_size,
    merge_down,
    spectral_start,
)
from skmixture._core.holdout import judge, ladder, shrunk_components
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums

_ABOVE_NOISE = 1.1  # times `Subspace.noise`
_TRIAL_PASSES = 4


def drop_unsupported(
    corpus: Corpus,
    subspace: Subspace,
    found: Fit,
    effort: Effort,
    epsilon: float,
    rng: np.random.Generator,
) -> Fit:
    """Return `found`, or fewer spikes if they predict held-out documents as well.

    Leaving a document out does not undo its pull on the others: documents that share
    rare words by chance gather in a spike and then vouch for each other. The spectrum
    rules that out if it stays above the noise for an axis a spike, or to its end.
    """
    n_found = len(found.spikes.sizes)
    n_sure = max(1, int((subspace.values > _ABOVE_NOISE * subspace.noise).sum()))
    if n_sure >= min(n_found, basis_size(n_found)):
        return found
    candidates = ladder(n_sure, n_found)
    quiet = Effort(min(effort.max_iter, _TRIAL_PASSES), effort.tol)

    def contest(training: Corpus, held: Block) -> np.ndarray:
        basis = find_subspace(training, basis_size(n_found), epsilon, rng)
        fit, scores = spectral_start(training, basis, n_found, rng), []
        for size in reversed(candidates):
            fit = _shrink(training, fit, size, quiet, rng)
            scores.append(
                _predictions(
                    fit.spikes, found.dispersion, held.counts / corpus.word_size
                )
            )
        return np.array(scores[::-1])

    if (size := judge(corpus, candidates, contest, rng)) == n_found:
        return found
    fit = _shrink(corpus, found, size, effort, rng)
    return fit._replace(n_iter=max(fit.n_iter, found.n_iter))


def _shrink(
    corpus: Corpus, fit: Fit, size: int, effort: Effort, rng: np.random.Generator
) -> Fit:
    sample = corpus.sample(SAMPLE_ROWS, SAMPLE_NONZEROS, rng)
    return refine(corpus, merge_down(corpus, sample, fit, size), effort, prune=False)


def _predictions(
    spikes: Spikes, dispersion: float, counts: sparse.csr_array
) -> np.ndarray:
    """Return each row's log-probability, up to a term that no spikes change."""
    table = shrunk_components(spikes.table)
    joint = counts @ np.log(table) + np.log(spikes.sizes / spikes.sizes.sum())
    if dispersion:
        add_bursts(counts, table, dispersion, joint)
    return logsumexp(joint, axis=1)


def fill_up(corpus: Corpus, fit: Fit, n_spikes: int, rng: np.random.Generator) -> Fit:
    """Halve the largest clusters until `n_spikes` of them are some row's likeliest."""
    spikes = fit.spikes
    rows = corpus.sample(SAMPLE_ROWS, SAMPLE_NONZEROS, rng)
    table = spikes.table + best_pseudocount(spikes, len(spikes.words))
    table = np.log(table / table.sum(axis=0)) / corpus.word_size
    labels = spikes.slots[(rows.counts @ table + np.log(spikes.sizes)).argmax(axis=1)]
    if not len(free := np.setdiff1d(np.arange(n_spikes), labels)):
        return fit
    places = rows.counts @ rng.normal(size=len(table)) / row_sums(rows.counts)
    for slot in free:
        members = np.flatnonzero(labels == np.bincount(labels).argmax())
        labels[members[np.argsort(places[members])[: len(members) // 2]]] = slot
    spikes = Spikes.from_labels(rows, labels, corpus.word_size)
    return fit._replace(spikes=spikes.keep(spikes.sizes > 0), dispersion=0.0)
