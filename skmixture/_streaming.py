"""What the topic model and the spike model share: word counts, in batch or online."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning

from skmixture._base import BaseMixtureEstimator
from skmixture._basis import model as basis_model
from skmixture._basis.estimator import as_transformer
from skmixture._core.base import MAX_COMPONENTS
from skmixture._core.progress import Progress
from skmixture._core.smoothing import smooth_counts
from skmixture._core.threads import threads
from skmixture._data.corpus import Corpus, as_corpus, corpus_in_memory, split_batches
from skmixture._data.passes import Block, Lanes
from skmixture._data.rows import keep_columns, used_columns
from skmixture._data.validate import MAX_INDEX, check_counts, check_number, check_option

_START_ROWS, _START_PASSES = 5000, 100
_EARLY_NONZEROS = 400_000


class Step(NamedTuple):
    """One online update: counts become `keep * old + gain * the batch's`.

    `share` is the batch's part in the result, the learning rate. The common scale
    of `keep` and `gain` leaves the counts worth as many documents as they rest on.
    """

    share: float
    keep: float
    gain: float


class StreamingMixtureEstimator(BaseMixtureEstimator):
    """A mixture whose components are smoothed word counts that a stream updates."""

    n_components: int
    solver: str
    init: ArrayLike | None
    learning_method: str
    batch_size: int
    learning_decay: float
    learning_offset: float
    verbose: int
    word_counts_: np.ndarray
    weights_: np.ndarray
    early_counts_: Any
    early_weights_: Any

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

    @abstractmethod
    def _fit_corpus(
        self, corpus: Corpus, rng: np.random.Generator, stream: bool
    ) -> None:
        """Fit from nothing. With `stream`, this is the first batch of many."""

    @abstractmethod
    def _update(self, batch: Corpus, step: Step, rng: np.random.Generator) -> float:
        """Take in a batch, and return its objective per word.

        Fitted arrays must be replaced, not overwritten, so a failure loses nothing.
        """

    def _update_counts(
        self, batch: Corpus, step: Step, rng: np.random.Generator
    ) -> float:
        """Do as `_update`, but within `fit`, where `_conclude` will follow."""
        return self._update(batch, step, rng)

    def _conclude(self, corpus: Corpus, rng: np.random.Generator) -> None:
        """End an online `fit`."""
        self._order_by_weight()

    @abstractmethod
    def _is_early(self, rows: Block) -> bool:
        """Tell whether a stream that has brought only these rows should start again."""

    @abstractmethod
    def _reorder(self, order: np.ndarray) -> None:
        """Put the fitted components in the given order."""

    def _order_by_weight(self) -> None:
        if self.init is None:
            self._reorder(np.argsort(-self.weights_, kind="stable"))

    def _initial_components(self, corpus: Corpus) -> np.ndarray | None:
        """Return `init` as words x components distributions on the corpus's words."""
        if self.init is None:
            return None
        try:
            init = check_counts(self.init)
        except ValueError as error:
            raise ValueError(f"init must be a matrix of topics: {error}") from error
        expected = (self.n_components, self.n_features_in_)
        if init.shape != expected:
            raise ValueError(f"init has shape {init.shape}, expected {expected}.")
        table = keep_columns(init, corpus.vocabulary).toarray().T
        table += 1e-3 * (table.mean(axis=0) + 1e-300)  # any word may join any topic
        return table / table.sum(axis=0)

    def _set_counts(self, table: np.ndarray, prior: float) -> None:
        """Set `word_counts_` and `components_` from a features x components table."""
        self.word_counts_ = table.T
        self.components_ = smooth_counts(table, prior).T

    def _store_counts(
        self, corpus: Corpus, word_counts: np.ndarray, prior: float
    ) -> None:
        """Set the counts from a table of the corpus's words x components."""
        # Word by word in memory, since every later use gathers a few words.
        table = np.zeros((self.n_features_in_, self.n_components), np.float32)
        table[corpus.vocabulary, : word_counts.shape[1]] = word_counts
        self._set_counts(table, prior)

    def _known_words(
        self, counts: sparse.csr_array
    ) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Narrow the rows to the words that they use and the model has seen.

        Returns those rows, those words, and each row's log-probability of the rest.
        """
        words = used_columns(counts)
        seen = self.word_counts_.T[words].any(axis=1)
        rest = np.zeros(counts.shape[0])
        if not seen.all():
            chances = np.log(self.components_[0, words[~seen]])
            rest = keep_columns(counts, words[~seen]) @ chances
        return keep_columns(counts, words[seen]), words[seen], rest

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the components and the mixing measure.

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
        with self._fitting() as rng, self._snapshots(X, sample_weight, rng) as corpus:
            if self.learning_method == "online":
                self._fit_online(corpus, rng)
            else:
                self._start(corpus, rng, stream=False)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the model with one batch, or start it from the first.

        Components keep their order, and take up words that are new. The batch gets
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
        first = not hasattr(self, "components_")
        if not first and self.n_components != len(self.components_):
            raise ValueError(
                f"n_components is {self.n_components}, but the model was fitted with "
                f"{len(self.components_)}. Call fit to start again."
            )
        with (
            self._fitting() as rng,
            self._snapshots(X, sample_weight, rng, reset=first) as batch,
        ):
            if first:
                self._start(batch, rng, stream=True)
                if self.init is None and self.solver == "auto":
                    self._hold_early(self._widen(batch, rng))
            else:
                fair = batch.n_documents / (batch.n_documents + self.n_documents_)
                step, _ = self._step(self._update, batch, rng)
                if self.early_counts_ is not None:
                    self._gather_early(batch, step.share / fair, rng)
        return self

    def _start(self, corpus: Corpus, rng: np.random.Generator, stream: bool) -> None:
        self._fit_corpus(corpus, rng, stream)
        self.n_documents_ = self.effective_documents_ = float(corpus.n_documents)
        self.n_batch_iter_ = 1
        self.early_counts_ = self.early_weights_ = None

    def _widen(self, batch: Corpus, rng: np.random.Generator) -> Block:
        """Return a bounded sample of a batch, over all the columns of X."""
        sample = batch.sample(_EARLY_NONZEROS, _EARLY_NONZEROS, rng)
        counts, shape = sample.counts, (len(sample.weights), self.n_features_in_)
        columns = batch.vocabulary[counts.indices].astype(np.int32)
        return Block(
            sparse.csr_array((counts.data, columns, counts.indptr), shape),
            sample.weights,
        )

    def _hold_early(self, rows: Block) -> bool:
        """Keep a stream's rows if it is still short, and say whether it is."""
        early = rows.counts.nnz < _EARLY_NONZEROS and self._is_early(rows)
        self.early_counts_ = rows.counts if early else None
        self.early_weights_ = rows.weights if early else None
        return early

    def _gather_early(
        self, batch: Corpus, rate: float, rng: np.random.Generator
    ) -> None:
        """Add to the early rows; once they are enough, start again from them all.

        That weighs them alike, so it is given up if the batch's learning `rate`,
        relative to an equal share, shows that the user wants nothing of the kind.
        """
        if rate < 0.1 or self.learning_decay < 0.5:
            self.early_counts_ = self.early_weights_ = None
            return
        added = self._widen(batch, rng)
        counts = sparse.vstack([self.early_counts_, added.counts], format="csr")
        weights = np.append(self.early_weights_, added.weights)
        if self._hold_early(Block(counts, weights)):
            return
        before = np.sqrt(self.components_)
        with threads(self.n_jobs) as thread_map:
            corpus = corpus_in_memory(counts, weights, None, rng, thread_map)
            self._fit_corpus(corpus, rng, stream=True)
        self.effective_documents_ = float(corpus.n_documents)
        likeness = before @ np.sqrt(self.components_).T
        self._reorder(linear_sum_assignment(likeness, maximize=True)[1])

    def _step(
        self,
        update: Callable[..., float],
        batch: Corpus,
        rng: np.random.Generator,
        most: float = np.inf,
    ) -> tuple[Step, float]:
        """Update by a batch, leaving the counts worth at most `most` documents."""
        old, new = self.effective_documents_, float(batch.n_documents)
        share = (
            self.learning_offset + 1 + self.n_documents_ / new
        ) ** -self.learning_decay
        # Kish's effective size of the weighted mean of the two.
        size = min(1 / ((1 - share) ** 2 / old + share**2 / new), most)
        step = Step(share, (1 - share) * size / old, share * size / new)
        objective = update(batch, step, rng)
        self.n_documents_ += new
        self.effective_documents_ = size
        self.n_batch_iter_ += 1
        return step, objective

    def _fit_online(self, corpus: Corpus, rng: np.random.Generator) -> None:
        """Start from a sample, then pass over the corpus in batches."""
        if not isinstance(corpus.blocks, Lanes):
            raise ValueError(
                'learning_method="online" takes its batches from memory. For a Dask '
                'array use learning_method="batch", or call partial_fit on each block.'
            )
        sample = corpus.sample(max(self.batch_size, _START_ROWS), MAX_INDEX, rng)
        starter = copy.copy(self).set_params(max_iter=_START_PASSES, verbose=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            starter._start(as_corpus(sample, corpus), rng, stream=False)
        self.__dict__.update(vars(starter) | self.get_params(deep=False))
        progress = Progress(self.verbose, type(self).__name__, min(self.max_iter, 5))
        best, n_passes, converged = -np.inf, 0, False
        while n_passes < self.max_iter and not converged:
            objective = 0.0
            for batch in split_batches(corpus, self.batch_size, rng):
                _, gained = self._step(
                    self._update_counts, batch, rng, most=corpus.n_documents
                )
                objective += gained * batch.word_counts.sum() / corpus.word_counts.sum()
            progress(objective)
            # Batches make the objective noisier than it is in a batch fit.
            converged, best = objective < best + 30 * self.tol, max(best, objective)
            n_passes += 1
        self._conclude(corpus, rng)
        self._record_convergence(n_passes, converged)


def fit_basis(owner: Any, corpus: Corpus, n_axes: int, rng: Any, *rounds: int) -> Any:
    """Fit the `basis_` of a mixture estimator, and return its subspace too."""
    basis, subspace = basis_model.fit_basis(corpus, n_axes, owner.epsilon, rng, *rounds)
    return as_transformer(basis, owner), subspace
