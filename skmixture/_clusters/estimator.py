"""The mixture of k spikes (LRSS §6): clustering with one topic for each document."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skmixture._basis.estimator import L1SphericalBasis, as_transformer
from skmixture._clusters import online
from skmixture._clusters.fit import Options, fit
from skmixture._clusters.lp import MAX_SPIKES, count_long_documents
from skmixture._clusters.model import Clusters
from skmixture._core.base import WordCountEstimator
from skmixture._core.persist import fitted
from skmixture._core.progress import Progress
from skmixture._data.corpus import Corpus
from skmixture._data.validate import check_option, is_dask_array

_USUAL_PASSES = 12
_FEW_LONG = 0.001  # of the documents


class KSpikeMixtureEstimator(WordCountEstimator):
    """Cluster documents, each of which draws all its words from one of k topics.

    The model is a mixture of Dirichlet-multinomials, p(x) = Σⱼ wⱼ DM(x | A pⱼ), whose
    means pⱼ are the spikes. It is fitted by EM, with each document left out of the
    counts that judge it. Copies of a document matter as much as their number, but
    are the evidence of one. Documents of 2k - 1 words identify any k spikes, and 3
    words do if the spikes are linearly independent.

    Parameters
    ----------
    n_components : int, default=10
        The number of spikes, up to 2,000; with `prune`, the most.
    prune : bool, default=True
        Whether "auto" keeps only the spikes that help to predict held-out documents,
        so that a generous cap finds their number. If False, `fit` gives exactly
        `n_components`, as long as there are so many distinct rows.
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
    learning_decay : float, default=1.0
        Batch t gets the weight ``(learning_offset + t) ** -learning_decay``: 1
        weighs all batches alike, and less forgets old ones sooner.
    learning_offset : float, default=0.0
        Larger values lower the weight of early batches.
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
    dispersion_ : float
        1 / (1 + A): how much a word's occurrence in a document raises the probability
        of its repeat. It is 0, the multinomial, unless the data show otherwise.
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
        The value that counts as one word: 1 for counts, 2 if they were doubled, and
        the mean value for tf-idf.
    topic_word_prior_ : float
        The pseudo-count, chosen from the data, that smooths `word_counts_`.
    n_documents_, effective_documents_ : float
        The documents seen, and how many independent ones the counts are worth.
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

    Holmes, Harris and Quince (2012), "Dirichlet multinomial mixtures: generative
    models for microbial metagenomics".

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

    labels_: np.ndarray
    dispersion_ = fitted("emission.dispersion")

    def __init__(
        self,
        n_components: int = 10,
        *,
        prune: bool = True,
        solver: str = "auto",
        aperture: int | None = None,
        epsilon: float = 0.02,
        init: ArrayLike | None = None,
        max_iter: int = 300,
        tol: float = 1e-3,
        learning_method: str = "batch",
        batch_size: int = 500,
        learning_decay: float = 1.0,
        learning_offset: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.prune = prune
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

    @property
    def basis_(self) -> L1SphericalBasis:
        return as_transformer(self._fitted().basis, self)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.prune, "prune", (bool, np.bool_))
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
        with self._snapshots(X, sample_weight) as (corpus, rng, features):
            options, progress = self._options(), self._progress()
            if self.learning_method == "online":
                schedule = self._schedule()
                model = online.fit_in_batches(corpus, options, schedule, rng, progress)
            else:
                model = fit(corpus, options, rng, progress)
            _warn_of_pairs(corpus, model)
        self._warn_unless(model.history.converged, model.history.n_iter)
        return self._assign_labelled(model, features, X)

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
        if self._adds_nothing(X, sample_weight):
            return self
        model = self._model_so_far()
        snapshots = self._snapshots(X, sample_weight, reset=model is None)
        with snapshots as (batch, rng, features):
            model = online.take_batch(
                model, batch, self._options(), self._schedule(), rng
            )
        return self._assign_labelled(model, features, X)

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
            Indices into `components_`. A row with no known word gets the heaviest
            spike, which says nothing about that row.
        """
        return self._by_rows(self._fitted().predict, X)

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
        return self._by_rows(self._fitted().transform, X)

    def _options(self) -> Options:
        return Options(
            self.n_components,
            self.prune,
            self.solver,
            self._initial_components,
            self.epsilon,
            self.max_iter,
            self.tol,
        )

    def _progress(self) -> Progress:
        expected = min(self.max_iter, _USUAL_PASSES)
        return Progress(self.verbose, type(self).__name__, expected)

    def _assign_labelled(
        self, model: Clusters, features: dict[str, Any], X: Any
    ) -> Self:
        # A blank twin checks X, so that this estimator changes only once all is done.
        twin = KSpikeMixtureEstimator(n_jobs=self.n_jobs)._assign(model, features)
        return self._assign(model, features | {"labels_": twin.predict(X)})


def _warn_of_pairs(corpus: Corpus, model: Clusters) -> None:
    """Warn if several spikes rest on documents of only two words."""
    if len(model.emission.slots) == 1 or corpus.n_nonzeros >= 3 * corpus.n_rows:
        return
    if count_long_documents(corpus, 3) < _FEW_LONG * corpus.n_documents:
        warnings.warn(
            "Hardly any row has more than 2 words, but 3 are needed to identify "
            "spikes: mixtures with other spikes and weights give the same pairs of "
            "words. Trust components_ and weights_ only if each spike has words of "
            "its own. Use longer documents, or raise aperture.",
            stacklevel=3,
        )
