"""What the estimators of counts share."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from skmixture._core.online import Schedule
from skmixture._core.persist import ModelEstimator, fitted, read_features
from skmixture._core.threads import ThreadMap, threads
from skmixture._data.corpus import Corpus, corpus_in_memory
from skmixture._data.draw import check_lengths
from skmixture._data.rows import keep_columns, log_orderings, row_sums
from skmixture._data.validate import (
    check_counts,
    check_number,
    check_option,
    check_weights,
    is_dask_array,
    make_generator,
)
from skmixture._mixing.measure import onto_simplex

MAX_COMPONENTS = 2000
RowMethod = Callable[[sparse.csr_array, ThreadMap], np.ndarray]


class Mixture(Protocol):
    """What `BaseMixtureEstimator` asks of its model."""

    def transform(self, counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
        """Return each row's posterior mean."""

    def log_probability(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        """Return the log-probability of each row's words in one fixed order."""

    def sample(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_matrix:
        """Draw a document of each length."""


class Snapshots(NamedTuple):
    """The checked input of a fit, with the `features` to assign beside its model."""

    corpus: Corpus
    rng: np.random.Generator
    features: dict[str, Any]


class CountTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ModelEstimator
):
    """A transformer that learns `components_` from snapshots of counts."""

    aperture: int | None
    epsilon: float
    n_jobs: int | None
    random_state: Any

    components_ = fitted("components")
    _n_features_out = fitted("n_components")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        return tags

    def _check_parameters(self) -> None:
        check_number(self.aperture, "aperture", 1, whole=True, optional=True)
        check_number(self.epsilon, "epsilon", 0, 1, closed="right")
        check_number(self.n_jobs, "n_jobs", -np.inf, whole=True, optional=True)
        if self.n_jobs == 0:
            raise ValueError("n_jobs must not be 0; use None for every core.")

    @contextmanager
    def _snapshots(
        self, X: Any, sample_weight: Any, *, reset: bool = True
    ) -> Iterator[Snapshots]:
        """Check the parameters and X, and give its snapshots, ready for passes.

        Without `reset`, X must have the columns that were fitted.
        """
        self._check_parameters()
        rng = make_generator(self.random_state)
        with threads(self.n_jobs) as thread_map:
            if is_dask_array(X):
                from skmixture._data.dask import corpus_on_dask

                if not reset:
                    validate_data(self, X, reset=False, skip_check_array=True)
                corpus = corpus_on_dask(
                    X, sample_weight, self.aperture, rng, thread_map
                )
            else:
                counts = check_counts(X, None if reset else self, thread_map)
                weights = check_weights(sample_weight, counts.shape[0])
                corpus = corpus_in_memory(
                    counts, weights, self.aperture, rng, thread_map
                )
            if reset and not corpus.n_pairs:
                warnings.warn(
                    "No row has a pair of words, so only the mean distribution was "
                    "fitted: nothing more can be learned from single words.",
                    stacklevel=4,
                )
            yield Snapshots(
                corpus, rng, read_features(X) if reset else self._features()
            )

    def _by_rows(self, method: RowMethod, X: Any) -> Any:
        """Check X, and apply a method of the model to it; lazily for a Dask array."""
        if is_dask_array(X):
            from skmixture._data.dask import map_blocks

            validate_data(self, X, reset=False, skip_check_array=True)
            return map_blocks(check_counts, partial(_on_one_thread, method), X)
        with threads(self.n_jobs) as thread_map:
            return method(check_counts(X, self, thread_map), thread_map)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Turn the output of `transform` into distributions over words.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Coordinates in terms of `components_`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The nearest distributions, in L1, to ``X @ components_``.
        """
        components, coordinates = self.components_, check_array(X, dtype=float)
        if coordinates.shape[1] != len(components):
            raise ValueError(
                f"X has {coordinates.shape[1]} columns, but there are "
                f"{len(components)} components."
            )
        return onto_simplex(coordinates @ components)


def _on_one_thread(method: RowMethod, counts: sparse.csr_array) -> np.ndarray:
    with threads(1) as thread_map:  # Dask brings the others
        return method(counts, thread_map)


def _lengths(counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
    return row_sums(counts)


def _scores(
    model: Mixture, counts: sparse.csr_array, thread_map: ThreadMap
) -> np.ndarray:
    return model.log_probability(counts, thread_map) + log_orderings(counts)


def _log_probability_and_length(
    model: Mixture, counts: sparse.csr_array, thread_map: ThreadMap
) -> np.ndarray:
    return np.column_stack(
        [model.log_probability(counts, thread_map), row_sums(counts)]
    )


class BaseMixtureEstimator(CountTransformer):
    """An estimator whose model is a `Mixture`."""

    max_iter: int
    tol: float

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.max_iter, "max_iter", 0, whole=True)
        check_number(self.tol, "tol", 0)

    def _warn_unless(self, converged: bool, n_iter: int) -> None:
        if not converged:
            warnings.warn(
                f"{type(self).__name__} was still improving after {n_iter} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's posterior mean, in terms of `components_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Rows sum to 1. An empty row gets the prior mean.
        """
        return self._by_rows(self._fitted().transform, X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-probability of each row of counts, given its length.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.

        Returns
        -------
        ndarray of shape (n_samples,)
            Exact, or for topics closely estimated, with the multinomial coefficient.
        """
        return self._by_rows(partial(_scores, self._fitted()), X)

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean of `score_samples`; higher is better.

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
        float
            Mean log-probability of a document.
        """
        scores = self.score_samples(X)
        if sample_weight is None:
            return float(scores.mean())
        scores = np.asarray(scores)
        weights = check_weights(sample_weight, len(scores))
        return float((scores * weights).sum() / weights.sum())

    def perplexity(self, X: Any) -> float:
        """Return the perplexity per word; lower is better.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.

        Returns
        -------
        float
            From the probability of `score_samples`, without its coefficient.
        """
        method = partial(_log_probability_and_length, self._fitted())
        totals = self._by_rows(method, X).sum(axis=0)
        log_probability, length = np.asarray(totals)
        if not length:
            raise ValueError("X has no counts, so it has no perplexity per word.")
        return float(np.exp(-log_probability / length))

    def sample(
        self, n_samples: int = 1, n_words: ArrayLike = 100, random_state: Any = None
    ) -> sparse.csr_matrix:
        """Draw new documents from the fitted mixture.

        Parameters
        ----------
        n_samples : int, default=1
            How many documents.
        n_words : int or array-like of shape (n_samples,), default=100
            Their lengths.
        random_state : int, RandomState, Generator or None, default=None
            The source of randomness.

        Returns
        -------
        sparse matrix of shape (n_samples, n_features)
            Counts, in CSR format.
        """
        model, lengths = self._fitted(), check_lengths(n_samples, n_words)
        return model.sample(lengths, make_generator(random_state))


class WordCountEstimator(BaseMixtureEstimator):
    """The parameters and attributes that topics and clusters have in common.

    The model has an `emission` of word counts, a `basis` and a `history`.
    """

    n_components: int
    solver: str
    init: ArrayLike | None
    learning_method: str
    batch_size: int
    learning_decay: float
    learning_offset: float

    components_ = fitted("emission.components")
    word_counts_ = fitted("emission.word_counts")
    topic_word_prior_ = fitted("emission.prior")
    word_size_ = fitted("word_size")
    weights_ = fitted("weights")
    mixing_measure_ = fitted("measure")
    background_weight_ = fitted("background_weight")
    n_iter_ = fitted("history.n_iter")
    converged_ = fitted("history.converged")
    n_batch_iter_ = fitted("history.n_batches")
    n_documents_ = fitted("history.n_documents")
    effective_documents_ = fitted("history.effective_documents")
    _n_features_out = fitted("emission.n_components")

    @property
    def n_components_(self) -> int:
        return len(self._fitted().emission.slots)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.n_components, "n_components", 1, MAX_COMPONENTS, whole=True)
        check_option(self.learning_method, "learning_method", ["batch", "online"])
        if self.learning_method == "online" and self.solver != "auto":
            raise ValueError(
                f"learning_method='online' needs solver='auto', got {self.solver!r}, "
                "which does not iterate."
            )
        check_number(self.batch_size, "batch_size", 1, whole=True)
        check_number(self.learning_decay, "learning_decay", 0, 1)
        check_number(self.learning_offset, "learning_offset", 0)

    def _schedule(self) -> Schedule:
        return Schedule(self.learning_decay, self.learning_offset, self.batch_size)

    def _model_so_far(self) -> Any:
        """Return the model that `partial_fit` continues, or None at the start."""
        if not self.__sklearn_is_fitted__():
            return None
        if self.n_components != self._n_features_out:
            raise ValueError(
                f"n_components is {self.n_components}, but the model was fitted with "
                f"{self._n_features_out}. Call fit to start again."
            )
        return self._model

    def _adds_nothing(self, X: Any, sample_weight: Any) -> bool:
        """Tell whether there is a model, and X has no word of any weight for it."""
        if self._model_so_far() is None:
            return False
        lengths = np.asarray(self._by_rows(_lengths, X))
        if np.shape(sample_weight) == lengths.shape:  # any other is refused later
            lengths = np.where(np.asarray(sample_weight) == 0, 0, lengths)
        return not lengths.any()

    def _initial_components(self, corpus: Corpus) -> np.ndarray | None:
        """Return `init` as words x components distributions on the corpus's words."""
        if self.init is None:
            return None
        try:
            init = check_counts(self.init)
        except ValueError as error:
            raise ValueError(f"init must be a matrix of topics: {error}") from error
        expected = (self.n_components, corpus.n_features)
        if init.shape != expected:
            raise ValueError(f"init has shape {init.shape}, expected {expected}.")
        table = keep_columns(init, corpus.vocabulary).toarray().T
        table += 1e-3 * (table.mean(axis=0) + 1e-300)  # any word may join any topic
        return table / table.sum(axis=0)
