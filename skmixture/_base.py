"""What the estimators of counts share."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skmixture._core.threads import one_blas_thread, threads
from skmixture._data.corpus import Corpus, corpus_in_memory
from skmixture._data.draw import Sources, check_lengths, draw_documents, draw_from_atoms
from skmixture._data.rows import log_orderings, row_sums
from skmixture._data.validate import (
    check_counts,
    check_number,
    check_weights,
    is_dask_array,
    make_generator,
)
from skmixture._mixing.measure import MixingMeasure, onto_simplex


class CountTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC
):
    """A transformer that learns `components_` from snapshots of counts."""

    aperture: int | None
    epsilon: float
    n_jobs: int | None
    random_state: Any
    components_: np.ndarray

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _features(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k.endswith("_in_")}

    def _check_parameters(self) -> None:
        check_number(self.aperture, "aperture", 1, whole=True, optional=True)
        check_number(self.epsilon, "epsilon", 0, 1, closed="right")
        check_number(self.n_jobs, "n_jobs", -np.inf, whole=True, optional=True)
        if self.n_jobs == 0:
            raise ValueError("n_jobs must not be 0; use None for every core.")

    def _check_counts(self, X: Any, *, reset: bool = False) -> sparse.csr_array:
        """Return X as tidy counts; every method's input comes through here."""
        return check_counts(X, self, reset=reset)

    @contextmanager
    def _fitting(self) -> Iterator[np.random.Generator]:
        """Check parameters, pin BLAS, and undo every assignment if the fit fails."""
        self._check_parameters()
        before = dict(vars(self))
        try:
            with one_blas_thread:
                yield make_generator(self.random_state)
        except BaseException:
            self.__dict__ = before
            raise

    @contextmanager
    def _snapshots(
        self,
        X: Any,
        sample_weight: Any,
        rng: np.random.Generator,
        *,
        reset: bool = True,
    ) -> Iterator[Corpus]:
        """Validate X, and give its snapshots, ready for passes."""
        with threads(self.n_jobs) as thread_map:
            if is_dask_array(X):
                from skmixture._data.dask import corpus_on_dask

                validate_data(self, X, reset=reset, skip_check_array=True)
                corpus = corpus_on_dask(
                    X, sample_weight, self.aperture, rng, thread_map
                )
            else:
                counts = self._check_counts(X, reset=reset)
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
            yield corpus

    def _by_rows(self, method: Callable[[sparse.csr_array], np.ndarray], X: Any) -> Any:
        """Validate X and apply a row-wise method to it, lazily for a Dask array."""
        check_is_fitted(self)
        if not is_dask_array(X):
            return method(self._check_counts(X))
        from skmixture._data.dask import map_blocks

        validate_data(self, X, reset=False, skip_check_array=True)
        # The result must not follow later updates, and Dask brings the threads.
        frozen = copy.copy(self).set_params(n_jobs=1)
        vars(frozen).pop("feature_names_in_", None)
        method = copy.deepcopy(method, {id(self): frozen})
        return map_blocks(frozen._check_counts, method, X)

    @abstractmethod
    def _transform(self, counts: sparse.csr_array) -> np.ndarray:
        """Transform tidy counts."""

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
        check_is_fitted(self)
        coordinates = check_array(X, dtype=float)
        if coordinates.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {coordinates.shape[1]} columns, but there are "
                f"{len(self.components_)} components."
            )
        return onto_simplex(coordinates @ self.components_)


class BaseMixtureEstimator(CountTransformer):
    """A mixture of multinomials: a mixing measure plus a continuous background."""

    max_iter: int
    tol: float
    mixing_measure_: MixingMeasure
    background_weight_: float
    n_iter_: int
    converged_: bool

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.max_iter, "max_iter", 0, whole=True)
        check_number(self.tol, "tol", 0)

    def _record_convergence(self, n_iter: int, converged: bool) -> None:
        self.n_iter_, self.converged_ = n_iter, converged
        if not converged:
            warnings.warn(
                f"{type(self).__name__} was still improving after {n_iter} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )

    @abstractmethod
    def _log_probability(self, counts: sparse.csr_array) -> np.ndarray:
        """Return the log-probability of each row's words in one fixed order."""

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
        return self._by_rows(self._transform, X)

    def _score_samples(self, counts: sparse.csr_array) -> np.ndarray:
        return self._log_probability(counts) + log_orderings(counts)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-probability of each row of counts, given its length.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts.

        Returns
        -------
        ndarray of shape (n_samples,)
            Exact or a lower bound, with the multinomial coefficient included.
        """
        return self._by_rows(self._score_samples, X)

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

    def _log_probability_and_length(self, counts: sparse.csr_array) -> np.ndarray:
        return np.column_stack([self._log_probability(counts), row_sums(counts)])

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
        totals = self._by_rows(self._log_probability_and_length, X).sum(axis=0)
        log_probability, length = np.asarray(totals)
        if not length:
            raise ValueError("X has no counts, so it has no perplexity per word.")
        return float(np.exp(-log_probability / length))

    def _draw_sources(
        self, lengths: np.ndarray, rng: np.random.Generator
    ) -> tuple[sparse.sparray, Sources]:
        """Return how many words each document takes from each source, and those."""
        return draw_from_atoms(self.mixing_measure_, lengths, rng)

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
        check_is_fitted(self)
        rng = make_generator(random_state)
        sizes, sources = self._draw_sources(check_lengths(n_samples, n_words), rng)
        return draw_documents(sizes, sources, self.components_.shape[1], rng)
