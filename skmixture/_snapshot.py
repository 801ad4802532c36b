"""The topic model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skmixture._basis import fit_basis
from skmixture._data.blocks import Block, ThreadMap, map_rows, one_blas_thread, threads
from skmixture._data.corpus import Corpus
from skmixture._data.draw import Sources, draw_from_atoms
from skmixture._data.rows import row_sums
from skmixture._data.validate import check_number, check_option
from skmixture._measure import MixingMeasure, onto_simplex
from skmixture._moments.subspace import Subspace
from skmixture._progress import Progress
from skmixture._refine.kmeans import cell_means
from skmixture._streaming import Step, StreamingMixtureEstimator
from skmixture._topics import mixing
from skmixture._topics.mixing import Atoms
from skmixture._topics.posterior import Prior, atom_table
from skmixture._topics.priors import fit_word_prior
from skmixture._topics.rank import fit_topics, supported_rank
from skmixture._topics.refine import (
    USUAL_PASSES,
    Settings,
    Topics,
    count_batch,
    refine_topics,
)
from skmixture._topics.start import anchor_shares, with_random_topics
from skmixture._topics.sweep import Tables

_EIGEN_ROUNDS = 7  # the start uses the spare eigenvectors, which settle last


class SnapshotMixtureEstimator(StreamingMixtureEstimator):
    """A topic model that learns how documents mix topics, whatever the shape.

    LDA assumes that topic proportions follow a Dirichlet. This model learns their
    distribution, the mixing measure, along with the topics. It starts from the
    spectrum of word pairs instead of from chance, and takes the arguments of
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
    learning_decay : float, default=0.7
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
    basis_ : L1SphericalBasis
        Fitted on the data of `fit`, or on the first batch of a stream.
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
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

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
        learning_decay: float = 0.7,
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
        self.basis_, subspace = fit_basis(self, corpus, rng, _EIGEN_ROUNDS)
        with threads(self.n_jobs) as thread_map:
            topics = self._fit_topics(corpus, subspace, rng, stream, thread_map)
            self.n_components_ = topics.counts.shape[1]
            self.topic_word_prior_ = self.topic_word_prior or fit_word_prior(
                topics.counts, corpus.word_size
            )
            self._store_counts(corpus, topics.counts, self.topic_word_prior_)
            self._fit_prior(corpus, rng, thread_map)
        if self.init is None:
            self._order_by_weight()
        self._record_convergence(topics.n_iter, topics.converged)

    def _fit_topics(
        self,
        corpus: Corpus,
        subspace: Subspace,
        rng: np.random.Generator,
        stream: bool,
        thread_map: ThreadMap,
    ) -> Topics:
        settings, k = self._settings(), self.n_components
        progress = Progress(
            self.verbose, type(self).__name__, min(USUAL_PASSES, self.max_iter)
        )
        word_counts = corpus.word_counts[:, None]
        if (init := self._initial_components(corpus)) is not None:
            start = onto_simplex(init) * word_counts
            if self.solver == "projection":
                return Topics(start, 1, True)
            return refine_topics(corpus, start, k, settings, progress, explore=False)
        if self.solver == "projection":
            return Topics(
                anchor_shares(subspace, corpus.frequencies) * word_counts, 1, True
            )
        rank = len(subspace.values)
        if not stream:  # later batches may support what the first does not
            rank = supported_rank(
                corpus, subspace, settings, self.epsilon, rng, thread_map
            )
        return fit_topics(corpus, subspace, rank, settings, progress)

    def _fit_prior(
        self, corpus: Corpus, rng: np.random.Generator, thread_map: ThreadMap
    ) -> None:
        """Learn the atoms, the Dirichlet behind them, and the weight between the two."""
        k, n_surplus = self.n_components_, self.n_components - self.n_components_
        word_topic = self.components_.T[corpus.vocabulary, :k]
        alpha, _ = self._settings().working_priors(corpus, k)
        sample, held = mixing.draw_samples(corpus, k, rng)
        concentration = np.full(k, float(alpha))
        if self.doc_topic_prior is None:
            concentration = mixing.fit_concentration(
                corpus.sample(1000, 20_000, rng), word_topic, concentration
            )
        surplus = concentration.sum() * min(1e-3, 0.01 / max(n_surplus, 1))
        self.concentration_ = np.append(concentration, np.full(n_surplus, surplus))
        if self.solver == "projection":
            self._project_documents(corpus, word_topic, alpha, rng)
        else:
            atoms = mixing.deconvolve(
                sample, word_topic, alpha, self.epsilon, rng, thread_map
            )
            coordinates = np.pad(atoms.coordinates, [(0, 0), (0, n_surplus)])
            self._store_atoms(Atoms(coordinates, atoms.weights), self.components_)
            self.atom_topics_ = onto_simplex(coordinates)
        held, words = mixing.narrow(held, corpus.vocabulary)
        self.background_weight_ = 0.5  # until it is fitted, in the next line
        self.background_weight_ = mixing.fit_background_weight(
            self._prior(words), held, corpus.n_documents
        )
        self._store_weights()

    def _project_documents(
        self,
        corpus: Corpus,
        word_topic: np.ndarray,
        alpha: float,
        rng: np.random.Generator,
    ) -> None:
        """Take the projected documents themselves as the atoms."""
        sample = corpus.sample(10_000, 1_000_000, rng)
        axes = self.basis_.components_[: self.basis_.n_components_]
        projector = (
            axes[:, corpus.vocabulary] / self.basis_.word_shares_[corpus.vocabulary]
        ).T
        points = sample.counts @ projector / row_sums(sample.counts)[:, None]
        most = mixing.atom_budget(len(corpus.vocabulary), len(axes))
        atoms = mixing.coarsen(Atoms(points, sample.weights), most, self.epsilon, rng)
        self._store_atoms(atoms, axes)
        proportions = atoms.coordinates @ np.linalg.pinv(word_topic.T @ projector)
        n_surplus = self.n_components - self.n_components_
        self.atom_topics_ = np.pad(onto_simplex(proportions), [(0, 0), (0, n_surplus)])

    def _store_atoms(self, atoms: Atoms, components: np.ndarray) -> None:
        """Scale coordinates so that atoms sum to 1 once clipped, as `Prior` needs."""
        self.mixing_measure_ = MixingMeasure(*atoms, components=components)
        if atoms.coordinates.min() < 0 or components is not self.components_:
            self.mixing_measure_._normalise_coordinates()

    def _store_weights(self) -> None:
        delta, alpha = self.background_weight_, self.concentration_
        of_atoms = self.mixing_measure_.weights @ self.atom_topics_
        self.weights_ = (1 - delta) * of_atoms + delta * alpha / alpha.sum()
        self.doc_topic_prior_ = self.doc_topic_prior or float(alpha.mean())

    def _order_by_weight(self) -> None:
        order, measure = np.argsort(-self.weights_, kind="stable"), self.mixing_measure_
        in_topics = measure.components is self.components_
        self.components_ = self.components_.T.take(order, axis=1).T
        self.word_counts_ = self.word_counts_.T.take(order, axis=1).T
        self.concentration_, self.weights_ = (
            self.concentration_[order],
            self.weights_[order],
        )
        self.atom_topics_ = self.atom_topics_[:, order]
        if in_topics:
            measure.coordinates, measure.components = (
                measure.coordinates[:, order],
                self.components_,
            )

    def _update(self, batch: Corpus, step: Step, rng: np.random.Generator) -> float:
        old, totals = (
            self.word_counts_.T[batch.vocabulary],
            self.word_counts_.sum(axis=1),
        )
        if (unused := totals == 0).any():  # give them a chance at this batch's words
            old[:, unused] = with_random_topics(batch.word_counts, unused.sum(), rng)
            totals = totals + unused * old.sum(axis=0)
        n_words = max(np.count_nonzero(self.word_counts_[totals.argmax()]), len(old))
        counts, objective = count_batch(
            batch, old, totals, n_words, step.keep, step.gain, self._settings()
        )
        self._blend_counts(batch, counts, step, self.topic_word_prior_)
        self.n_components_ = self.n_components

        sample, words = mixing.narrow(batch.sample(128, 4000, rng), batch.vocabulary)
        atoms = Atoms(self.atom_topics_, self.mixing_measure_.weights)
        self._store_atoms(atoms, self.components_)
        atoms, alpha, delta = mixing.follow_batch(
            self._prior(words), sample, step.share
        )
        most = mixing.atom_budget(self.n_features_in_, self.n_components)
        atoms = mixing.coarsen(atoms, most, self.epsilon, rng)
        self._store_atoms(atoms, self.components_)
        self.atom_topics_, self.background_weight_ = atoms.coordinates, delta
        self.concentration_ = (
            alpha
            if self.doc_topic_prior is None
            else np.full_like(alpha, self.doc_topic_prior)
        )
        self._store_weights()
        return objective

    def _prior(self, words: np.ndarray) -> Prior:
        """Tabulate the model for some of the words."""
        measure, word_topic = self.mixing_measure_, self.components_.T[words]
        assert measure.components is not None
        in_topics = measure.components is self.components_
        factor = word_topic if in_topics else measure.components.T[words]
        return Prior(
            Tables.fixed(word_topic, self.concentration_),
            self.concentration_,
            atom_table(measure.coordinates, factor),
            self.atom_topics_,
            measure.weights,
            self.background_weight_,
        )

    def _infer(self, counts: sparse.csr_array) -> np.ndarray:
        """Return each row's posterior mean, with its log-probability as a last column."""
        counts, words, of_unseen = self._known_words(counts)
        with one_blas_thread(), threads(self.n_jobs) as thread_map:
            prior = self._prior(words)
            result = map_rows(prior.infer, counts, thread_map, 8 * len(prior.weights))
        result[:, -1] += of_unseen
        return result

    def _log_probability(self, counts: sparse.csr_array) -> np.ndarray:
        return self._infer(counts)[:, -1]

    def _transform(self, counts: sparse.csr_array) -> np.ndarray:
        return np.ascontiguousarray(self._infer(counts)[:, :-1])

    def _pseudo_counts(self, counts: sparse.csr_array) -> np.ndarray:
        sizes = row_sums(self._known_words(counts)[0]) + self.concentration_.sum()
        return self._transform(counts) * sizes[:, None]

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
        return self._by_rows(self._transform if normalize else self._pseudo_counts, X)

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
