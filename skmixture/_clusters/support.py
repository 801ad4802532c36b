"""Keeping no more spikes than a sparse corpus supports.

Leaving a document out does not undo its pull on the others. Where words are rare,
documents that share some by chance gather in a spike and then vouch for each other.
The marginal likelihood charges for that choice of company, so it proposes mergers.
We have only a lower bound on it, which is hard on the many loose clusters of real
text, so held-out documents can refuse the proposal.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from skmixture._basis.subspace import Subspace, find_subspace
from skmixture._clusters.counts import Spikes, best_pseudocount, plain_smoothing
from skmixture._clusters.evidence import Partition, weigh
from skmixture._clusters.kernel import assign, draw_labels
from skmixture._clusters.merge import closest_pairs, join
from skmixture._clusters.refine import Fit, refine
from skmixture._clusters.start import basis_size, given_start, spectral_start
from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import Corpus, as_corpus
from skmixture._data.passes import Block

_ABOVE_NOISE = 1.1  # times `Subspace.noise`
_SPARSE = 100  # occurrences of the mean word; with more, leaving out is enough
_MAX_ROWS, _MAX_NONZEROS = 50_000, 1_000_000
_DECISIVE = 3.0  # nats; a handful of documents is evidence neither way
_MERGED_EACH_ROUND = 0.25
_DRAWS = 3
_FOLDS = 5
_STANDARD_ERRORS = 2.0
_PSEUDOCOUNTS = np.geomspace(0.1, 100, 7)


def is_in_doubt(corpus: Corpus, subspace: Subspace, n_spikes: int) -> bool:
    """Tell whether chance may have made some of the spikes.

    The spectrum vouches for them if it stays above the noise for an axis each, or
    for as far as the basis goes.
    """
    n_real = (subspace.values > _ABOVE_NOISE * subspace.noise).sum()
    return bool(
        corpus.length < _SPARSE * len(corpus.vocabulary)
        and _FOLDS <= corpus.n_rows <= _MAX_ROWS
        and corpus.n_nonzeros <= _MAX_NONZEROS
        and max(n_real, 1) < min(n_spikes, basis_size(n_spikes))
    )


def drop_unsupported(
    corpus: Corpus,
    fit: Fit,
    max_iter: int,
    tol: float,
    epsilon: float,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Fit:
    """Return `fit`, or fewer spikes if they are likelier and predict as well."""
    rows = corpus.sample(corpus.n_rows, 2 * corpus.n_nonzeros, rng)
    corpus = as_corpus(rows, corpus, narrowed=False)

    def improve(data: Corpus, start: Spikes) -> Spikes:
        return refine(data, start, max_iter, tol, lambda objective: None).spikes

    merged, evidence = _merge_by_evidence(corpus, rows, fit.spikes, improve, rng)
    proposals = [] if merged is fit.spikes else [merged]
    if evidence < -_DECISIVE:
        proposals.insert(
            0, given_start(corpus, corpus.frequencies[:, None], np.ones(1))
        )
    if not proposals:
        return fit

    counts = [len(spikes.sizes) for spikes in (*proposals, fit.spikes)]
    scores = np.zeros((len(counts), len(_PSEUDOCOUNTS), len(rows.weights)))
    folds = rng.permutation(len(rows.weights)) % _FOLDS
    for held in np.arange(_FOLDS)[:, None] == folds:
        kept = Block(rows.counts[~held], rows.weights[~held])
        training = as_corpus(kept, corpus, narrowed=False)
        subspace = find_subspace(training, basis_size(counts[-1]), epsilon, rng)
        for score, count in zip(scores, counts, strict=True):
            start = spectral_start(training, subspace, count, rng, thread_map)
            score[:, held] = _predictions(
                improve(training, start), rows.counts[held] / corpus.word_size
            )
    best = scores[np.arange(len(counts)), (scores @ rows.weights).argmax(axis=1)]
    for index, spikes in enumerate(proposals):
        losses = (best[index + 1 :] - best[index]) * rows.weights
        errors = np.linalg.norm(losses, axis=1)
        if np.all(losses.sum(axis=1) <= _STANDARD_ERRORS * errors):
            return fit._replace(spikes=spikes)
    return fit


def _merge_by_evidence(
    corpus: Corpus,
    rows: Block,
    spikes: Spikes,
    improve: Callable[[Corpus, Spikes], Spikes],
    rng: np.random.Generator,
) -> tuple[Spikes, float]:
    """Join spikes and refine them for as long as the marginal likelihood rises."""
    quantiles = rng.random((_DRAWS, len(rows.weights)))
    best, pairs = _evidence(corpus, rows, spikes, quantiles)
    while (n_spikes := len(spikes.sizes)) > 1:
        if len(pairs):
            start = join(spikes.select(np.arange(n_spikes)), pairs, spikes.sizes > 0)
        else:  # a spike that draws on all the others has no partner
            start = spikes.select(np.argsort(spikes.sizes)[1:])
        trial = improve(corpus, start)
        evidence, next_pairs = _evidence(corpus, rows, trial, quantiles)
        if evidence > best + _DECISIVE:
            spikes, best, pairs = trial, evidence, next_pairs
        elif len(pairs):
            pairs = pairs[: len(pairs) // 2]
        else:
            break
    return spikes, best


def _evidence(
    corpus: Corpus, rows: Block, spikes: Spikes, quantiles: np.ndarray
) -> tuple[float, np.ndarray]:
    """Estimate the variational bound, and list the best mergers that would raise it."""
    n_spikes, pairs = len(spikes.sizes), closest_pairs(spikes)
    smoothing = plain_smoothing(spikes, best_pseudocount(spikes, len(spikes.words)))
    copies = np.maximum(np.floor(rows.weights), 1)
    documents = Partition(rows.counts.sign().multiply(copies[:, None]).tocsr(), copies)
    bound, gains = 0.0, np.zeros(len(pairs))
    for draw in quantiles:
        labels, shares = draw_labels(rows, spikes, smoothing, corpus.word_size, draw)
        partition = documents.grouped(np.arange(len(labels)), labels, n_spikes)
        factor, rises = weigh(partition, pairs)
        bound += (factor - copies @ np.log(shares)) / len(quantiles)
        gains += rises / len(quantiles)
    gains -= assign(corpus.blocks, spikes, smoothing, corpus.word_size, pairs).overlaps
    order = np.argsort(-gains)[: max(1, int(_MERGED_EACH_ROUND * n_spikes))]
    return bound, pairs[order[gains[order] > _DECISIVE]]


def _predictions(spikes: Spikes, counts: sparse.csr_array) -> np.ndarray:
    """Score new rows under each of `_PSEUDOCOUNTS`, shared among spikes by length.

    The words' overall chances are the same for any spikes. Otherwise the smoothing
    would count against small spikes, however real.
    """
    totals = spikes.table.sum(axis=1, dtype=float)[:, None]
    shares = spikes.lengths / spikes.lengths.sum()
    priors = np.log(spikes.sizes / spikes.sizes.sum())
    scores = []
    for pseudocount in _PSEUDOCOUNTS:
        chances = (spikes.table + pseudocount * shares) / (totals + pseudocount)
        chances *= totals + 0.5
        chances /= chances.sum(axis=0)
        scores.append(logsumexp(counts @ np.log(chances) + priors, axis=1))
    return np.array(scores)
