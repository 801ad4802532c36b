"""The batch fit: a start in the spectral basis, and its refinement."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmixture._basis.model import fit_basis
from skmixture._basis.subspace import Subspace
from skmixture._clusters.counts import best_pseudocount
from skmixture._clusters.flat import try_flats
from skmixture._clusters.lp import require_long_documents, spikes_from_slices
from skmixture._clusters.model import Clusters, as_parts
from skmixture._clusters.refine import Fit, refine
from skmixture._clusters.start import basis_size, given_start, spectral_start
from skmixture._clusters.support import drop_unsupported, is_in_doubt
from skmixture._core.emission import Multinomials
from skmixture._core.online import History
from skmixture._data.corpus import Corpus


class Options(NamedTuple):
    """The estimator's parameters; `init` builds the given start on a corpus's words."""

    n_components: int
    prune: bool
    solver: str
    init: Callable[[Corpus], np.ndarray | None]
    epsilon: float
    max_iter: int
    tol: float


def fit(
    corpus: Corpus,
    options: Options,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda objective: None,
) -> Clusters:
    """Fit from nothing. Spikes are ordered by weight, unless a start was given."""
    k, initial = options.n_components, options.init(corpus)
    if options.solver == "lp":
        require_long_documents(corpus, k)
        basis, subspace = fit_basis(corpus, k, options.epsilon, rng)
        atoms, weights = spikes_from_slices(corpus, subspace, k, options.epsilon, rng)
        found = Fit(given_start(corpus, atoms.T, weights), 1, True)
    else:
        basis, subspace = fit_basis(corpus, basis_size(k), options.epsilon, rng)
        if initial is None:
            found = _search(corpus, subspace, options, rng, progress)
        else:
            start = given_start(corpus, initial, np.full(k, 1 / k))
            found = refine(corpus, start, options.max_iter, options.tol, progress)
    spikes = found.spikes if initial is not None else found.spikes.by_size()
    prior = best_pseudocount(spikes, len(spikes.words))
    like = Multinomials(
        spikes.table, prior, corpus.vocabulary, spikes.slots, corpus.n_features, k
    )
    size = float(corpus.n_documents)
    return Clusters(
        *as_parts(spikes, corpus.vocabulary, prior, like),
        basis,
        History(found.n_iter, found.converged, size, size),
        float(corpus.word_size),
    )


def _search(
    corpus: Corpus,
    subspace: Subspace,
    options: Options,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Fit:
    k = options.n_components if corpus.n_pairs else 1
    max_iter, tol, thread_map = options.max_iter, options.tol, corpus.thread_map
    start = spectral_start(corpus, subspace, k, rng, thread_map)
    found = refine(corpus, start, max_iter, tol, progress)
    if max_iter and is_in_doubt(corpus, subspace, len(found.spikes.sizes)):
        found = drop_unsupported(
            corpus, found, max_iter, tol, options.epsilon, rng, thread_map
        )
    return try_flats(corpus, subspace, found, k, max_iter, tol, rng, progress)
