"""The topic model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skmixture._basis.subspace import Subspace
from skmixture._core.progress import Progress
from skmixture._core.threads import ThreadMap, threads
from skmixture._data.corpus import Corpus, split_sample
from skmixture._data.draw import Sources, draw_from_atoms
from skmixture._data.passes import Block, map_rows
from skmixture._data.rows import row_sums
from skmixture._data.validate import check_number, check_option
from skmixture._mixing.measure import MixingMeasure, onto_simplex
from skmixture._streaming import Step, StreamingMixtureEstimator, fit_basis
from skmixture._topics.atoms import Atoms, deconvolve, project_documents
from skmixture._topics.fit import (
    USUAL_PASSES,
    Settings,
    Topics,
    refine_topics,
)
from skmixture._topics.mixing import (
    Inference,
    Mixing,
    clipped_measure,
    draw_sample,
    fit_background_weight,
    fit_concentration,
    follow_batch,
)
from skmixture._topics.online import (
    FAINT,
    absorb_batch,
    is_early,
    open_topics,
    relative_sizes,
)
from skmixture._topics.priors import fit_word_prior
from skmixture._topics.rank import fit_topics, generous_rank, supported_rank
from skmixture._topics.start import anchor_shares

_EIGEN_ROUNDS = 7  # the start uses the spare eigenvectors, which settle last


class SnapshotMixtureEstimator(StreamingMixtureEstimator):
    """A topic model that learns how documents mix topics, whatever the shape.

    LDA assumes that topic proportions follow a Dirichlet. This model learns their
    distribution, the mixing measure, along with the topics. It starts from the
    spectrum of word pairs instead of from chance, and takes the main arguments of
    `LatentDirichletAllocation`.

    Parameters
    ----------
    n_components : int, default=10
        The number of topics, at most 2,000. Those that the data do not support are
        given the corpus's overall words and next to no weight.
    solver : {"auto", "projection"}, default="auto"
        "auto" refines topics by leave-one-out EM and deconvolves the measure.
        "projection" is §5 of LRSS: the measure of the projected documents, with
        topics from anchor words. It needs long documents.
    aperture : int, default=None
        The most words that one document contributes to `fit`.
    epsilon : float, default=0.02
        The resolution, in L1 distance: it sets the cuts of the basis and the
        spacing of atoms. Larger is coarser and cheaper.
    doc_topic_prior : float, default=None
        The symmetric Dirichlet prior of topic proportions, in the passes and in the
        background. By default the background's is fitted, topic by topic.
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
        The most passes over the data.
    tol : float, default=3e-4
        Passes end when each changes the log-likelihood per word by less.
    n_jobs : int, default=None
        Threads; by default, those that `KMeans` would use. Results do not vary.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the thinning, the eigensolver and the samples.
    verbose : int, default=0
        If positive, print each pass, its objective and the time left.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The topics, as strictly positive distributions, by falling weight.
    weights_ : ndarray of shape (n_components,)
        The mean topic proportions of a document.
    n_components_ : int
        The number of topics that the data support.
    mixing_measure_ : MixingMeasure
        The learned distribution of documents' word distributions.
    atom_topics_ : ndarray of shape (n_atoms, n_components)
        The topic proportions of each of its atoms.
    background_weight_ : float
        The chance δ that a document comes from the background, a Dirichlet over the
        topics, and not from an atom.
    concentration_ : ndarray of shape (n_components,)
        The parameters of that Dirichlet.
    doc_topic_prior_ : float
        Their mean.
    topic_word_prior_ : float
        The count added to every word of every topic.
    word_counts_ : ndarray of shape (n_components, n_features)
        The expected count of each word in each topic.
    word_size_ : float
        The count that `transform` reads as one word: 1 unless `fit` saw fractions.
    basis_ : L1SphericalBasis
        Fitted on the data of `fit`, or on the start of a stream.
    n_iter_ : int
        Passes made.
    converged_ : bool
        Whether they ended on `tol`.
    n_batch_iter_ : int
        Batches taken in, counting a batch fit as one.
    n_documents_ : float
        Non-empty documents seen.
    effective_documents_ : float
        How many documents the topics are worth, once forgetting is allowed for.
    early_counts_, early_weights_ : sparse matrix and ndarray, or None
        The first few thousand rows of a stream that began from nothing, which are
        fitted once more together and then dropped. Always None after `fit`.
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
    >>> model = SnapshotMixtureEstimator(n_components=5).fit(X)
    >>> model.n_components_
    3
    >>> model.transform(X[:2]).max(axis=1).round(1)
    array([1., 1.])
    >>> transport_distance(model.mixing_measure_, truth) < 0.25
    True
    """

    __module__ = "skmixture"

    def __init__(
        self,
        n_components: int = 10,
        *,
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
        tol: float = 3e-4,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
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
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option(self.solver, "solver", ["auto", "projection"])
        for name in ("doc_topic_prior", "topic_word_prior"):
            check_number(getattr(self, name), name, 1e-10, 1e6, optional=True)

    def _settings(self) -> Settings:
        return Settings(
            self.doc_topic_prior, self.topic_word_prior, self.max_iter, self.tol
        )

    def _fit_corpus(
        self, corpus: Corpus, rng: np.random.Generator, stream: bool
    ) -> None:
        self.basis_, subspace = fit_basis(
            self, corpus, self.n_components, rng, _EIGEN_ROUNDS
        )
        if self.solver == "projection":
            topics = self._anchor_topics(corpus, subspace)
        else:
            topics = self._refined_topics(corpus, subspace, rng, stream)
        self.n_components_ = topics.counts.shape[1]
        self._store_topics(corpus, topics.counts, rng)
        self._record_convergence(topics.n_iter, topics.converged)

    def _store_topics(
        self, corpus: Corpus, counts: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Smooth a words x topics table, learn how documents mix it, and order it."""
        self.topic_word_prior_ = self.topic_word_prior or fit_word_prior(
            counts, corpus.word_size
        )
        self._store_counts(corpus, counts, self.topic_word_prior_)
        # Fractional counts, such as tf-idf, are read as so many whole words.
        self.word_size_ = 1.0 if self.doc_topic_prior else float(corpus.word_size)
        with threads(self.n_jobs) as thread_map:
            self._store_mixing(self._fit_mixing(corpus, rng, thread_map))
        self._order_by_weight()

    def _conclude(self, corpus: Corpus, rng: np.random.Generator) -> None:
        counts = self.word_counts_.T[corpus.vocabulary, : self.n_components_]
        self._store_topics(corpus, counts, rng)

    def _anchor_topics(self, corpus: Corpus, subspace: Subspace) -> Topics:
        if (init := self._initial_components(corpus)) is not None:
            shares = onto_simplex(init)
        else:
            shares = anchor_shares(
                subspace, generous_rank(subspace), corpus.frequencies
            )
        return Topics(shares * corpus.word_counts[:, None], 1, True)

    def _refined_topics(
        self, corpus: Corpus, subspace: Subspace, rng: np.random.Generator, stream: bool
    ) -> Topics:
        settings, k = self._settings(), self.n_components
        progress = Progress(
            self.verbose, type(self).__name__, min(USUAL_PASSES, self.max_iter)
        )
        if (init := self._initial_components(corpus)) is not None:
            start = onto_simplex(init) * corpus.word_counts[:, None]
            return refine_topics(corpus, start, k, settings, progress, explore=False)
        if stream:  # later batches may well support what is now in doubt
            rank = generous_rank(subspace)
        else:
            with threads(self.n_jobs) as thread_map:
                rank = supported_rank(
                    corpus, subspace, settings, self.epsilon, rng, thread_map
                )
        return fit_topics(corpus, subspace, rank, settings, progress)

    def _fit_mixing(
        self, corpus: Corpus, rng: np.random.Generator, thread_map: ThreadMap
    ) -> Mixing:
        k, topics, words = self.n_components_, self.components_, corpus.vocabulary
        word_topic, surplus = topics.T[words, :k], [(0, 0), (0, self.n_components - k)]
        alpha = self._settings().working_priors(corpus, k)[0] / self.word_size_
        sample = draw_sample(corpus, k, self.word_size_, rng)
        kept, held = split_sample(sample, min(0.2, 500 / len(sample.weights)), rng)
        if self.solver == "projection":
            factor = self.basis_.components_[: self.basis_.n_components_]
            projector = factor.T[words] / self.basis_.word_shares_[words, None]
            atoms = project_documents(sample, projector, self.epsilon, rng)
            in_topics = atoms.coordinates @ np.linalg.pinv(word_topic.T @ projector)
        else:
            in_topics, weights = deconvolve(
                kept, word_topic, alpha, self.epsilon, rng, thread_map
            )
            factor, atoms = topics, Atoms(np.pad(in_topics, surplus), weights)
        if factor is topics and in_topics.min() >= 0:
            measure = MixingMeasure(*atoms, components=topics)
        else:
            seen = words[corpus.word_counts > 0]
            measure = clipped_measure(atoms, factor, seen, topics[0, seen].sum())

        concentration = np.full(k, alpha)
        if self.doc_topic_prior is None:
            concentration = fit_concentration(sample, word_topic, alpha)
        faint = concentration.sum() * min(1e-3, 0.01 / (self.n_components - k + 1))
        concentration = np.pad(concentration, surplus[1], constant_values=faint)
        atom_topics = np.pad(onto_simplex(in_topics), surplus)
        mixing = Mixing(topics, k, measure, atom_topics, concentration)
        return fit_background_weight(mixing, held, corpus)

    def _store_mixing(self, mixing: Mixing) -> None:
        self.components_, self.n_components_ = mixing.topics, mixing.n_supported
        self.mixing_measure_, self.atom_topics_ = mixing.measure, mixing.atom_topics
        self.concentration_ = mixing.concentration
        self.background_weight_, self.weights_ = mixing.background_weight, mixing.mean()
        self.doc_topic_prior_ = self.doc_topic_prior or float(
            self.concentration_.mean()
        )

    def _mixing(self) -> Mixing:
        return Mixing(
            self.components_,
            self.n_components_,
            self.mixing_measure_,
            self.atom_topics_,
            self.concentration_,
            self.background_weight_,
        )

    def _reorder(self, order: np.ndarray) -> None:
        self.word_counts_ = self.word_counts_.T.take(order, axis=1).T
        self._store_mixing(self._mixing().reorder(order))

    def _is_early(self, rows: Block) -> bool:
        return is_early(rows, self.n_components)

    def _update(self, batch: Corpus, step: Step, rng: np.random.Generator) -> float:
        topics = open_topics(self.word_counts_.T, batch, self.epsilon, rng)
        objective = self._absorb(batch, topics, step, rng)
        table = self.word_counts_.T
        # Now and then; halved, since the update has already smoothed the counts.
        if self.topic_word_prior is None and self.n_batch_iter_.bit_count() == 1:
            self.topic_word_prior_ = (
                fit_word_prior(table[table.any(axis=1)], batch.word_size) / 2
            )
        self._set_counts(table, self.topic_word_prior or self.topic_word_prior_)
        mixing = follow_batch(
            self._mixing(), batch, self.word_size_, step.share, self.epsilon, rng
        )
        if self.doc_topic_prior is not None:
            mixing.concentration = np.full(
                self.n_components, float(self.doc_topic_prior)
            )
        mixing.n_supported = int((relative_sizes(table) > FAINT).sum())
        self._store_mixing(mixing)
        return objective

    def _update_counts(
        self, batch: Corpus, step: Step, rng: np.random.Generator
    ) -> float:
        return self._absorb(batch, slice(self.n_components_), step, rng)

    def _absorb(
        self,
        batch: Corpus,
        topics: slice | np.ndarray,
        step: Step,
        rng: np.random.Generator,
    ) -> float:
        alpha, eta = self._settings().working_priors(batch, self.n_components_)
        # Each word is assigned once and for all, with no later pass to mend it.
        fitted = np.clip(self.doc_topic_prior_ * self.word_size_, alpha / 20, alpha)
        priors = (self.doc_topic_prior or fitted, self.topic_word_prior or 2 * eta)
        old = self.word_counts_.T
        counts, objective = absorb_batch(
            batch, old[:, topics], step.keep, step.gain, priors, rng
        )
        table = old * np.float32(step.keep)
        rows = table[batch.vocabulary]
        rows[:, topics] = counts
        table[batch.vocabulary] = rows
        self.word_counts_ = table.T
        return objective

    def _infer(
        self, method: Callable, counts: sparse.csr_array, words: np.ndarray
    ) -> np.ndarray:
        with threads(self.n_jobs) as thread_map:
            function = partial(method, Inference(self._mixing(), words))
            return map_rows(function, counts, thread_map, 8 * len(self.atom_topics_))

    def _log_probability(self, counts: sparse.csr_array) -> np.ndarray:
        counts, words, of_unseen = self._known_words(counts)
        return self._infer(Inference.log_probability, counts, words) + of_unseen

    def _transform(
        self, counts: sparse.csr_array, normalize: bool = True
    ) -> np.ndarray:
        counts, words, _ = self._known_words(counts)
        in_words = counts if self.word_size_ == 1 else counts / self.word_size_
        means = self._infer(Inference.posterior_mean, in_words, words)
        if normalize:
            return means
        return means * (row_sums(counts) + self.concentration_.sum())[:, None]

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
        return self._by_rows(partial(self._transform, normalize=normalize), X)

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

    def _draw_sources(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> tuple[sparse.sparray, Sources]:
        from_background = rng.random(len(lengths)) < self.background_weight_
        by_atom, atom = draw_from_atoms(
            self.mixing_measure_, lengths * ~from_background, rng
        )
        proportions = rng.dirichlet(self.concentration_, len(lengths))
        by_topic = sparse.coo_array(
            rng.multinomial(lengths * from_background, proportions)
        )
        k = len(self.components_)
        return (
            sparse.hstack([by_topic, by_atom]),
            lambda source: self.components_[source] if source < k else atom(source - k),
        )
