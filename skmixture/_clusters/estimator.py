"""The mixture of k spikes (LRSS §6): clustering with one topic for each document."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp, softmax

from skmixture._clusters.counts import Smoothing, Spikes, best_pseudocount
from skmixture._clusters.flat import try_flats
from skmixture._clusters.lp import (
    MAX_SPIKES,
    require_long_documents,
    spikes_from_slices,
)
from skmixture._clusters.online import THICK, absorb, is_early, tidy
from skmixture._clusters.refine import Fit, refine
from skmixture._clusters.start import basis_size, given_start, spectral_start
from skmixture._clusters.support import drop_unsupported, is_in_doubt
from skmixture._core.progress import Progress
from skmixture._core.threads import threads
from skmixture._data.corpus import Corpus
from skmixture._data.draw import Sources
from skmixture._data.passes import Block, map_rows
from skmixture._data.validate import check_option, is_dask_array
from skmixture._mixing.measure import MixingMeasure
from skmixture._streaming import Step, StreamingMixtureEstimator, fit_basis
from skmixture._topics.kernel import Tables
from skmixture._topics.posterior import blend, dirichlet_posterior

_USUAL_PASSES = 12
_HEAVIEST_WORD = 1.3  # in the counts of a stream, whose batches weigh unequally
_TIDY_PERIOD = 3  # batches; tidying reads the whole vocabulary


class KSpikeMixtureEstimator(StreamingMixtureEstimator):
    """Cluster documents, each of which draws all its words from one of k topics.

    The mixing measure has k atoms, the spikes. Documents of 2k - 1 words identify
    any such measure, and far shorter ones do if the spikes are linearly independent.

    Parameters
    ----------
    n_components : int, default=10
        The most spikes, up to 2,000. Those that the data do not support get no
        weight, so give a generous cap if the number is unknown.
    solver : {"auto", "lp"}, default="auto"
        "auto" starts from clusters in the spectral basis and refines their
        likelihood. "lp" is the algorithm of LRSS §6: it serves up to 5 spikes, needs
        20 documents of 2k - 1 words or more a spike, and does not iterate.
    aperture : int, default=None
        The most words that one document contributes to `fit`.
    epsilon : float, default=0.02
        The resolution of the basis, in L1 transportation distance.
    init : array-like of shape (n_components, n_features), default=None
        Topics for "auto" to start from. The components keep their order.
    max_iter : int, default=300
        The most passes in a refinement.
    tol : float, default=1e-3
        Refinement stops when a pass gains fewer nats than this for each parameter,
        or for each word if words are fewer.
    learning_method : {"batch", "online"}, default="batch"
        Whether `fit` updates the spikes after each pass or after each batch.
    batch_size : int, default=500
        The documents in a batch of an online `fit`.
    learning_decay : float, default=0.7
        How quickly the learning rate of online updates falls; see `partial_fit`.
    learning_offset : float, default=10.0
        Damps the first online updates.
    n_jobs : int, default=None
        Threads; by default, those that `KMeans` would use. Results do not vary.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the thinning and the start.
    verbose : int, default=0
        If positive, print a line for each pass.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The spikes: strictly positive distributions, by falling weight after a fresh
        `fit`. An unused one is the distribution of the whole corpus.
    weights_ : ndarray of shape (n_components,)
        The share of documents in each spike; zero for an unused one.
    n_components_ : int
        The number of spikes in use.
    labels_ : ndarray of shape (n_samples,)
        `predict` of the rows last passed to `fit` or `partial_fit`. For a Dask array
        it is lazy, and is left out of pickles.
    mixing_measure_ : MixingMeasure
        `components_` with `weights_`.
    background_weight_ : float
        The weight, in scores, of documents that mix the spikes in proportions drawn
        from Dirichlet(`weights_`): about that of one document.
    basis_ : L1SphericalBasis
        The basis of the start. Under "auto" it has a few dozen axes at most.
    word_counts_ : ndarray of shape (n_components, n_features)
        The words given to each spike, in units of `word_size_`.
    word_size_ : float
        The value that counts as one word: 1 for whole counts, less for tf-idf.
    topic_word_prior_ : float
        The pseudo-count, chosen from the data, that smooths `word_counts_`.
    n_documents_, effective_documents_ : float
        The documents seen, and how many the counts are worth after forgetting.
    early_counts_, early_weights_ : sparse matrix and ndarray, or None
        The rows of a stream whose first batch was too small for a good start. At
        3,000 rows the spikes are found again from them, and they are dropped.
    n_iter_, n_batch_iter_ : int
        The passes of the refinement, and the batches taken in.
    converged_ : bool
        Whether the refinement met `tol`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    References
    ----------
    LRSS: Li, Rabani, Schulman and Swamy, "Learning arbitrary statistical mixtures of
    discrete distributions".

    Examples
    --------
    >>> from skmixture import KSpikeMixtureEstimator
    >>> X = [[4, 2, 0, 0], [3, 3, 0, 0], [2, 5, 0, 0], [0, 0, 3, 2], [0, 0, 4, 4]]
    >>> model = KSpikeMixtureEstimator(n_components=4).fit(X)
    >>> model.n_components_
    2
    >>> model.labels_
    array([0, 0, 0, 1, 1])
    >>> model.weights_.round(1)
    array([0.6, 0.4, 0. , 0. ])
    """

    __module__ = "skmixture"

    def __init__(
        self,
        n_components: int = 10,
        *,
        solver: str = "auto",
        aperture: int | None = None,
        epsilon: float = 0.02,
        init: ArrayLike | None = None,
        max_iter: int = 300,
        tol: float = 1e-3,
        learning_method: str = "batch",
        batch_size: int = 500,
        learning_decay: float = 0.7,
        learning_offset: float = 10.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.aperture = aperture
        self.epsilon = epsilon
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.learning_method = learning_method
        self.batch_size = batch_size
        self.learning_decay = learning_decay
        self.learning_offset = learning_offset
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if is_dask_array(state.get("labels_")):  # it would bring the corpus along
            del state["labels_"]
        return state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option(self.solver, "solver", ["auto", "lp"])
        if self.solver == "lp" and self.n_components > MAX_SPIKES:
            raise ValueError(
                f"solver='lp' serves at most {MAX_SPIKES} spikes, got n_components="
                f"{self.n_components}: the documents needed grow exponentially with "
                "their number. Use solver='auto'."
            )
        if self.solver == "lp" and self.init is not None:
            raise ValueError("solver='lp' takes no init; use solver='auto'.")

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the spikes and their weights, and label the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many documents each row stands for.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            self.labels_ = super().fit(X, y, sample_weight).predict(X)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the spikes with one batch, or start them from the first.

        Spikes keep their order and take up new words, and an unused spike takes a
        new cluster. The batch gets the weight ``(learning_offset + t) **
        -learning_decay``, where t - 1 batches of its size would make up the documents
        seen so far.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many documents each row stands for.

        Returns
        -------
        self
            The updated estimator; unchanged if the batch is refused.
        """
        with self._fitting():
            self.labels_ = super().partial_fit(X, y, sample_weight).predict(X)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return `labels_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many documents each row stands for.

        Returns
        -------
        ndarray of shape (n_samples,)
            The likeliest spike of each row.
        """
        return self.fit(X, y, sample_weight).labels_

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest spike of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts. Words that were never seen are ignored.

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `components_`.
        """
        return self._by_rows(self._predict, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each spike's responsibility for each row, as `transform` does.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts. Words that were never seen are ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Rows sum to 1. An empty row gets `weights_`.
        """
        return self._by_rows(self._transform, X)

    def _fit_corpus(
        self, corpus: Corpus, rng: np.random.Generator, stream: bool
    ) -> None:
        if self.solver == "lp":
            fit = self._solve_programmes(corpus, rng)
        else:
            fit = self._start_and_refine(corpus, rng, stream)
        spikes = fit.spikes
        if self.init is None:
            ranks = np.argsort(np.argsort(-spikes.sizes, kind="stable"))
            spikes = spikes._replace(slots=ranks)
        self.word_size_ = float(corpus.word_size)
        self.topic_word_prior_ = best_pseudocount(spikes, len(spikes.words))
        table, sizes = spikes.in_slots(self.n_components)
        self._store_counts(corpus, table, self.topic_word_prior_)
        self._store_measure(sizes)
        self._record_convergence(fit.n_iter, fit.converged)

    def _solve_programmes(self, corpus: Corpus, rng: np.random.Generator) -> Fit:
        require_long_documents(corpus, self.n_components)
        self.basis_, subspace = fit_basis(self, corpus, self.n_components, rng)
        components, weights = spikes_from_slices(
            corpus, subspace, self.n_components, self.epsilon, rng
        )
        return Fit(given_start(corpus, components.T, weights), 1, True)

    def _start_and_refine(
        self, corpus: Corpus, rng: np.random.Generator, stream: bool
    ) -> Fit:
        k, initial = self.n_components, self._initial_components(corpus)
        self.basis_, subspace = fit_basis(self, corpus, basis_size(k), rng)
        progress = Progress(
            self.verbose, type(self).__name__, min(self.max_iter, _USUAL_PASSES)
        )
        if initial is not None:
            start = given_start(corpus, initial, np.full(k, 1 / k))
            return refine(corpus, start, self.max_iter, self.tol, progress)
        if not corpus.n_pairs:
            k = 1
        with threads(self.n_jobs) as thread_map:
            start = spectral_start(corpus, subspace, k, rng, thread_map)
        fit = refine(corpus, start, self.max_iter, self.tol, progress)
        if stream and fit.spikes.lengths.mean() < THICK * len(start.words):
            # Too early to merge: later batches can join spikes, but hardly part them.
            return fit._replace(spikes=start)
        if self.max_iter and is_in_doubt(corpus, subspace, len(fit.spikes.sizes)):
            with threads(self.n_jobs) as thread_map:
                fit = drop_unsupported(
                    corpus, fit, self.max_iter, self.tol, self.epsilon, rng, thread_map
                )
        return try_flats(
            corpus, subspace, fit, k, self.max_iter, self.tol, rng, progress
        )

    def _store_measure(self, sizes: np.ndarray) -> None:
        corners = np.eye(len(sizes))  # so that the measure shares `components_`
        self.mixing_measure_ = MixingMeasure(
            corners, sizes, components=self.components_
        )
        self.weights_ = self.mixing_measure_.weights
        self.n_components_ = int(np.count_nonzero(sizes))
        self.background_weight_ = 1 / (float(sizes.sum()) + 2)

    def _reorder(self, order: np.ndarray) -> None:
        self._set_counts(
            self.word_counts_.T.take(order, axis=1), self.topic_word_prior_
        )
        self._store_measure(self.weights_[order] * self.effective_documents_)

    def _is_early(self, rows: Block) -> bool:
        return is_early(rows, self.n_components_)

    def _update(self, batch: Corpus, step: Step, rng: np.random.Generator) -> float:
        k, sizes = self.n_components, self.weights_ * self.effective_documents_
        held = self.word_counts_.T
        seen = held @ np.ones(k, np.float32) > 0
        seen[batch.vocabulary] = True
        n_words = int(seen.sum())
        # Soft counts overstate the prior, and its blur would then feed on itself.
        smoothing = Smoothing(self.topic_word_prior_ / 2, n_words)
        if self.n_batch_iter_ % _TIDY_PERIOD == 0:
            spikes = tidy(
                Spikes.from_table(held, sizes).keep(sizes > 0), batch, smoothing
            )
            self.topic_word_prior_ = best_pseudocount(spikes, n_words, _HEAVIEST_WORD)
            held, sizes = spikes.in_slots(k)
        lengths = (np.ones(len(held), np.float32) @ held).astype(float)
        old = Spikes.from_table(held[batch.vocabulary], sizes)
        old = old._replace(lengths=lengths).keep(sizes > 0)
        given, objective = absorb(batch, old, k, smoothing, rng)
        table, new_sizes = given.in_slots(k)
        blended = held * np.float32(step.keep)
        blended[batch.vocabulary] += np.float32(step.gain) * table
        self._set_counts(blended, self.topic_word_prior_)
        self._store_measure(step.keep * sizes + step.gain * new_sizes)
        return objective

    def _draw_sources(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> tuple[sparse.sparray, Sources]:
        sizes, _ = super()._draw_sources(lengths, rng)
        return sizes, lambda spike: self.components_[spike]

    def _tabulate(
        self, counts: sparse.csr_array
    ) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Like `_known_words`, but with those words' chances in the spikes in use."""
        counts, words, rest = self._known_words(counts)
        used = np.flatnonzero(self.weights_)
        return counts, self.components_.T[words].take(used, axis=1), rest

    def _map_rows(
        self,
        function: Callable[[sparse.csr_array], np.ndarray],
        counts: sparse.csr_array,
    ) -> np.ndarray:
        with threads(self.n_jobs) as thread_map:
            return map_rows(function, counts, thread_map, self.n_components_)

    def _map_odds(
        self, function: Callable[..., np.ndarray], counts: sparse.csr_array
    ) -> np.ndarray:
        """Apply a function along each row's log-odds of the spikes in use."""
        counts, chances, _ = self._tabulate(counts)
        table = np.log(chances, out=chances)
        table /= self.word_size_
        offsets = np.log(self.weights_[self.weights_ > 0])
        return self._map_rows(lambda rows: function(rows @ table + offsets, 1), counts)

    def _predict(self, counts: sparse.csr_array) -> np.ndarray:
        return np.flatnonzero(self.weights_)[self._map_odds(np.argmax, counts)]

    def _transform(self, counts: sparse.csr_array) -> np.ndarray:
        shares = np.zeros((counts.shape[0], len(self.weights_)))
        shares[:, self.weights_ > 0] = self._map_odds(softmax, counts)
        return shares

    def _log_probability(self, counts: sparse.csr_array) -> np.ndarray:
        counts, chances, rest = self._tabulate(counts)
        weights, table = self.weights_[self.weights_ > 0], np.log(chances)
        background = Tables.fixed(chances, weights)

        def score(rows: sparse.csr_array) -> np.ndarray:
            spiked = logsumexp(rows @ table + np.log(weights), axis=1)
            mixed = dirichlet_posterior(rows, background, weights).log_probability
            return blend(spiked, mixed, self.background_weight_)[0]

        return rest + self._map_rows(score, counts)
