"""The batch fit: a start in the spectral basis, and its refinement."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmixture._basis.model import fit_basis
from skmixture._basis.subspace import Subspace
from skmixture._clusters.affine import try_subspaces
from skmixture._clusters.counts import Spikes, best_pseudocount
from skmixture._clusters.dispersed import maximise_likelihood
from skmixture._clusters.emission import DirichletMultinomials
from skmixture._clusters.kernel import assign
from skmixture._clusters.lp import require_long_documents, spikes_from_slices
from skmixture._clusters.model import Categorical, Clusters, WordWeights, as_parts
from skmixture._clusters.refine import Effort, Fit, refine
from skmixture._clusters.size import drop_unsupported, fill_up
from skmixture._clusters.smoothing import STRONG, informative_smoothing
from skmixture._clusters.start import basis_size, given_start, spectral_start
from skmixture._core.online import History
from skmixture._data.corpus import Corpus

_DISPERSION_SAMPLE = 2000, 30_000  # rows and nonzeros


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
    effort = Effort(options.max_iter, options.tol, progress)
    if options.solver == "lp":
        data = corpus.balanced
        require_long_documents(corpus, k)
        basis, subspace = fit_basis(data, k, options.epsilon, rng)
        atoms, weights = spikes_from_slices(data, subspace, k, options.epsilon, rng)
        found = given_start(data, atoms.T, weights)
    else:
        data = corpus.independent
        basis, subspace = fit_basis(data, basis_size(k), options.epsilon, rng)
        if initial is None:
            found = _search(data, subspace, options, effort, rng)
            found = found._replace(spikes=found.spikes.by_size())
        else:
            start = given_start(data, initial, np.full(k, 1 / k))
            found = refine(data, start, effort, prune=options.prune)
        dispersed = (
            found.dispersion and data.length > STRONG * found.spikes.lengths.sum()
        )
        if options.max_iter and dispersed:
            found = maximise_likelihood(corpus.balanced, found)
        elif options.max_iter and data is not corpus:
            found = _estimate(corpus, found)
        if not options.prune:
            found = fill_up(corpus.balanced, found, k, rng)
    spikes = found.spikes if initial is not None else found.spikes.by_size()
    history = History(
        found.n_iter,
        found.converged,
        float(corpus.n_documents),
        float(spikes.sizes.sum()),
    )
    emission, mixing = _freeze(corpus, spikes, found.dispersion, k)
    model = Clusters(emission, mixing, basis, history, corpus.unit, _phrases(corpus))
    return model.with_dispersion(data.sample(*_DISPERSION_SAMPLE, rng), corpus)


def _search(
    corpus: Corpus,
    subspace: Subspace,
    options: Options,
    effort: Effort,
    rng: np.random.Generator,
) -> Fit:
    k = options.n_components if corpus.n_pairs else 1
    start = spectral_start(corpus, subspace, k, rng)
    found = refine(corpus, start, effort, prune=options.prune)
    if options.prune and options.max_iter:
        found = drop_unsupported(corpus, subspace, found, effort, options.epsilon, rng)
    sizes = range(1 if options.prune else k, k + 1)
    return try_subspaces(corpus, subspace, found, sizes, effort, rng)


def _estimate(corpus: Corpus, found: Fit) -> Fit:
    """Take one step of EM in which each row counts by its weight, copies and all."""
    spikes = found.spikes
    smoothing = informative_smoothing(
        spikes, best_pseudocount(spikes, len(spikes.words))
    )
    smoothing = smoothing._replace(dispersion=found.dispersion)
    new = assign(corpus.blocks, spikes, smoothing, corpus.word_size).spikes
    factor = corpus.independent.n_documents / new.sizes.sum()
    sizes = new.sizes * factor
    if corpus.evidence.trimmed:  # only the sizes owe a heavy row all of its weight
        blocks, factor = corpus.balanced.blocks, 1.0
        new = assign(blocks, spikes, smoothing, corpus.word_size).spikes
    new = Spikes(new.words * np.float32(factor), new.lengths * factor, sizes, new.slots)
    return found._replace(spikes=new.keep(sizes > 0))


def _freeze(
    corpus: Corpus, spikes: Spikes, dispersion: float, n_components: int
) -> tuple[DirichletMultinomials, Categorical]:
    # Dispersed counts were held at their worth in independent words.
    n_words = spikes.sizes.sum() * corpus.length / corpus.n_documents
    factor = n_words / spikes.lengths.sum() if dispersion else 1.0
    prior = factor * best_pseudocount(spikes, len(spikes.words))
    like = DirichletMultinomials(
        spikes.table,
        prior,
        corpus.vocabulary,
        spikes.slots,
        corpus.n_features,
        n_components,
    )
    table = corpus.restore_phrases(spikes.table * np.float32(factor))
    spikes = spikes._replace(words=table)
    return as_parts(spikes, corpus.vocabulary, prior, like)


def _phrases(corpus: Corpus) -> WordWeights:
    """Weigh the words of a phrase so that they make one word together."""
    weights = np.ones(len(corpus.vocabulary))
    for words, removed in corpus.evidence.phrases:
        left = corpus.word_counts[words]
        weights[words] = left / (left + removed)
    return WordWeights(corpus.vocabulary[weights < 1], weights[weights < 1])
