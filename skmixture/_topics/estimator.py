"""The topic model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skmixture._basis.estimator import L1SphericalBasis, as_transformer
from skmixture._core.base import WordCountEstimator
from skmixture._core.persist import fitted
from skmixture._core.progress import Progress
from skmixture._data.corpus import Corpus
from skmixture._data.validate import check_number, check_option
from skmixture._topics import stored  # noqa: F401 (a kind that pickles may name)
from skmixture._topics.fit import fit, training_perplexity
from skmixture._topics.keywords import Keywords, word_columns
from skmixture._topics.model import TopicModel
from skmixture._topics.online import fit_in_batches, take_batch
from skmixture._topics.options import Options
from skmixture._topics.refine import PASSES_PER_ITERATION, USUAL_PASSES

_BUDGET = 50  # a smaller max_iter is a budget, as it is in LDA, and not a safety net


class SnapshotMixtureEstimator(WordCountEstimator):
    """A topic model that learns how documents mix topics, whatever the shape.

    LDA assumes that topic proportions follow a Dirichlet. This model learns their
    distribution, the mixing measure, along with the topics, as a mixture of Dirichlets:
    a broad one like LDA's, and one for each kind of document. It starts from the
    spectrum of word pairs instead of from chance, and takes every argument of
    `LatentDirichletAllocation`.

    Parameters
    ----------
    n_components : int, default=10
        The number of topics, at most 2,000.
    prune : bool, default=False
        Whether `n_components` is a cap, under which held-out documents decide. Unused
        topics get no weight, and the corpus's overall words; several are set half a
        percent apart, so that pyLDAvis can map them.
    keywords : dict, default=None
        ``{"name": ["word", ...]}``. Named topics come first, in that order, and name
        the output columns; the rest are free. A keyword belongs to its topics alone.
    vocabulary : sequence or dict, default=None
        The words of X's columns, or a vectoriser's `vocabulary_`. By default, the
        columns of a DataFrame.
    solver : {"auto", "projection"}, default="auto"
        "auto" refines topics by leave-one-out EM, and the measure by online EM.
        "projection" is §5 of LRSS: the measure of the projected documents, with
        topics from anchor words. It needs long documents.
    aperture : int, default=None
        The most words that one document contributes to `fit`.
    epsilon : float, default=0.02
        The resolution. The measure has about ``1 / epsilon`` kinds of document for
        every 16 topics, or for fewer; from 0.4 up it is LDA's one Dirichlet. It also
        sets the cuts of the basis and the spacing of atoms. Above 0.02, passes end
        sooner.
    doc_topic_prior : float, default=None
        The symmetric Dirichlet of the first passes and of the background. By default
        it is fitted, topic by topic.
    topic_word_prior : float, default=None
        The count added to every word of every topic; by default, fitted.
    init : array-like of shape (n_components, n_features), default=None
        Topics to start from. Their order is kept.
    learning_method : {"batch", "online"}, default="batch"
        Whether `fit` updates the topics once a pass or once a batch.
    batch_size : int, default=128
        Documents in each batch of an online `fit`.
    learning_decay : float, default=1.0
        Batch t gets the weight ``(learning_offset + t) ** -learning_decay``: 1
        weighs all batches alike, and less forgets old ones sooner.
    learning_offset : float, default=0.0
        Larger values lower the weight of early batches.
    max_iter : int, default=100
        The most iterations, each of four cheap passes over the data; in an online
        `fit`, of one. A batch fit usually takes 5 to 7. A limit under 50 brings no
        warning.
    tol : float, default=0.01
        After the planned passes, 20 at the default `epsilon`, a fit ends once each
        raises the log-likelihood per word by less. An online `fit` plans none.
    evaluate_every : int, default=-1
        If positive, `perp_tol` applies, and `bound_` comes from scoring X afresh.
    perp_tol : float, default=0.1
        Then passes also end when `evaluate_every` iterations change the perplexity by
        less.
    mean_change_tol : float, default=1e-3
        A new document's sweeps end when its topic counts change by less on average.
        They always end once about a word, or 0.2% of the document, moves.
    max_doc_update_iter : int, default=100
        The most such sweeps. Up to 512 words they only choose the kinds to weigh.
    total_samples : int, default=1e6
        Accepted as by LDA, and not needed: the model counts the documents that it sees.
    n_jobs : int, default=None
        Threads; by default, those that `KMeans` would use. Results do not vary.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the thinning, the eigensolver and the samples.
    verbose : int, default=0
        If positive, print each pass, its objective and the time left.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The topics, as strictly positive distributions. After `fit` without `init`, the
        named come first, and then the rest by falling weight.
    weights_ : ndarray of shape (n_components,)
        The mean topic proportions of the training documents.
    n_components_ : int
        The number of topics in use: all, unless pruned or held back by a stream.
    topic_correlation_ : ndarray of shape (n_components, n_components)
        The correlations of the true topic proportions, free of sampling noise.
    mixing_measure_ : MixingMeasure
        The learned distribution of documents' word distributions: all of its mass,
        quantised to at most 1,024 atoms.
    atom_topics_ : ndarray of shape (n_atoms, n_components)
        The topic proportions of each of its atoms.
    background_weight_ : float
        The probability that a document comes from the background, the one Dirichlet
        that best fits all documents, and is of no narrower kind.
    concentration_ : ndarray of shape (n_components,)
        The parameters of that Dirichlet.
    doc_topic_prior_ : float
        Their mean.
    topic_word_prior_ : float
        The count added to every word of every topic.
    word_counts_ : ndarray of shape (n_components, n_features)
        The expected count of each word in each topic.
    word_size_ : float
        The value that `transform` reads as one word: 1 for counts, 2 if they were
        doubled, and the mean value for tf-idf.
    bound_ : float
        The perplexity of the data of `fit`, estimated in its last pass. A common factor
        of the counts, and any footer, are taken out first.
    exp_dirichlet_component_ : ndarray of shape (n_components, n_features)
        ``exp(E[log components_])``, under the topics' Dirichlet posterior.
    basis_ : L1SphericalBasis
        The basis of the start. It has at most 250 components, unless ``prune=True``,
        ``solver="projection"`` or `partial_fit` began the model.
    n_iter_ : int
        Iterations made.
    converged_ : bool
        Whether they ended on `tol`.
    n_batch_iter_ : int
        Batches taken in, counting a batch fit as one.
    n_documents_ : float
        Non-empty documents seen.
    effective_documents_ : float
        How many documents the topics are worth, once forgetting is allowed for.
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
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_blocks
    >>> from skmixture.metrics import transport_distance
    >>> X, truth = make_blocks(n_components=3)
    >>> model = SnapshotMixtureEstimator(n_components=5, prune=True).fit(X)
    >>> model.n_components_
    3
    >>> model.transform(X[:2]).max(axis=1).round(1)
    array([1., 1.])
    >>> transport_distance(model.mixing_measure_, truth) < 0.25
    True
    """

    components_ = fitted("components")
    bound_ = fitted("perplexity")
    exp_dirichlet_component_ = fitted("geometric_topics")
    atom_topics_ = fitted("described.proportions")
    concentration_ = fitted("concentration")
    doc_topic_prior_ = fitted("mean_concentration")
    topic_correlation_ = fitted("correlation")

    def __init__(
        self,
        n_components: int = 10,
        *,
        prune: bool = False,
        keywords: Mapping[str, Sequence[Any]] | None = None,
        vocabulary: ArrayLike | Mapping[Any, int] | None = None,
        solver: str = "auto",
        aperture: int | None = None,
        epsilon: float = 0.02,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        init: ArrayLike | None = None,
        learning_method: str = "batch",
        batch_size: int = 128,
        learning_decay: float = 1.0,
        learning_offset: float = 0.0,
        max_iter: int = 100,
        tol: float = 0.01,
        evaluate_every: int = -1,
        perp_tol: float = 0.1,
        mean_change_tol: float = 1e-3,
        max_doc_update_iter: int = 100,
        total_samples: float = 1e6,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.prune = prune
        self.keywords = keywords
        self.vocabulary = vocabulary
        self.solver = solver
        self.aperture = aperture
        self.epsilon = epsilon
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.init = init
        self.learning_method = learning_method
        self.batch_size = batch_size
        self.learning_decay = learning_decay
        self.learning_offset = learning_offset
        self.max_iter = max_iter
        self.tol = tol
        self.evaluate_every = evaluate_every
        self.perp_tol = perp_tol
        self.mean_change_tol = mean_change_tol
        self.max_doc_update_iter = max_doc_update_iter
        self.total_samples = total_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.prune, "prune", (bool, np.bool_))
        check_option(self.solver, "solver", ["auto", "projection"])
        for name in ("doc_topic_prior", "topic_word_prior"):
            check_number(getattr(self, name), name, 1e-10, 1e6, optional=True)
        check_number(self.evaluate_every, "evaluate_every", -np.inf, whole=True)
        check_number(self.max_doc_update_iter, "max_doc_update_iter", 0, whole=True)
        for name in ("perp_tol", "mean_change_tol", "total_samples"):
            check_number(getattr(self, name), name, 0)
        if self.keywords and (
            len(self.keywords) > self.n_components or self.solver != "auto"
        ):
            raise ValueError(
                f"{len(self.keywords)} named topics need solver='auto' and as many "
                f"n_components, got {self.solver!r} and {self.n_components}."
            )

    @property
    def basis_(self) -> L1SphericalBasis:
        return as_transformer(self._fitted().basis, self)

    def _keywords(self, features: dict[str, Any]) -> Keywords | None:
        names = (
            features.get("feature_names_in_")
            if self.vocabulary is None
            else self.vocabulary
        )
        words = (
            None if names is None else word_columns(names, features["n_features_in_"])
        )
        return Keywords.parse(self.keywords, words) if self.keywords else None

    def _options(self, corpus: Corpus, keywords: Keywords | None) -> Options:
        return Options(
            self.n_components,
            self.prune,
            self.solver,
            self.epsilon,
            self.doc_topic_prior,
            self.topic_word_prior,
            self._initial_components(corpus),
            self.max_iter,
            self.tol,
            keywords,
            self.perp_tol / self.evaluate_every if self.evaluate_every > 0 else 0.0,
        )

    def _with_limits(self, model: TopicModel) -> TopicModel:
        return replace(
            model, max_sweeps=self.max_doc_update_iter, tolerance=self.mean_change_tol
        )

    def _progress(self, usual: int = USUAL_PASSES) -> Progress:
        most = PASSES_PER_ITERATION * self.max_iter
        return Progress(self.verbose, type(self).__name__, min(usual, most))

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the topics and the mixing measure.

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
            options = self._options(corpus, self._keywords(features))
            if self.learning_method == "online":
                model = fit_in_batches(
                    corpus, options, self._schedule(), rng, self._progress(5)
                )
            else:
                model = fit(corpus, options, rng, self._progress())
            model = self._with_limits(model)
            if self.evaluate_every > 0 or self.learning_method == "online":
                model = replace(model, perplexity=training_perplexity(model, corpus))
        self._warn_unless(
            model.history.converged or self.max_iter < _BUDGET, self.max_iter
        )
        return self._assign(model, features)

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the model with one batch, or start it from the first.

        Topics keep their order, and take up words that are new. The batch gets
        the weight ``(learning_offset + t) ** -learning_decay``, where t - 1 batches
        of its size would make up the documents seen so far.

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
        with self._snapshots(X, sample_weight, reset=model is None) as snapshots:
            batch, rng, features = snapshots
            keywords = model.keywords if model else self._keywords(features)
            options = self._options(batch, keywords)
            model = take_batch(
                model, batch, options, self._schedule(), rng, self._progress()
            )
        return self._assign(self._with_limits(model), features)

    def transform(self, X: Any, *, normalize: bool = True) -> np.ndarray:
        """Return each document's posterior mean topic proportions.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts. Words that were never fitted are ignored.
        normalize : bool, default=True
            If False, scale each row to its number of words plus the prior's counts,
            as `LatentDirichletAllocation` does.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            An empty row gets `weights_`.
        """
        return self._by_rows(partial(self._fitted().transform, normalize=normalize), X)

    def fit_transform(
        self, X: Any, y: Any = None, *, normalize: bool = True, **fit_params: Any
    ) -> np.ndarray:
        """Fit to X, then transform it.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.
        y : None
            Ignored.
        normalize : bool, default=True
            As in `transform`.
        **fit_params : dict
            Passed to `fit`, such as `sample_weight`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Topic proportions.
        """
        return self.fit(X, y, **fit_params).transform(X, normalize=normalize)

    def perplexity(self, X: Any, sub_sampling: bool = False) -> float:
        """Return the perplexity per word; lower is better.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.
        sub_sampling : bool, default=False
            In LDA it weighs the documents against a term for the topics' prior. There
            is no such term here, so it changes nothing.

        Returns
        -------
        float
            From the probability of `score_samples`, without its coefficient.
        """
        return super().perplexity(X)

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Name the output columns: named topics by their names, the rest by number.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of shape (n_components,)
            The names.
        """
        columns, names = (
            super().get_feature_names_out(input_features),
            self._fitted().names,
        )
        columns[: len(names)] = names
        return columns
