"""The fitted basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skmixture._basis.john import spherical_basis
from skmixture._basis.subspace import MIN_ROUNDS, Subspace, find_subspace
from skmixture._core.persist import Value
from skmixture._core.tall import fill_by_ranges
from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import Corpus
from skmixture._data.products import word_table
from skmixture._data.rows import keep_columns, needed_words, row_sums
from skmixture._data.runs import map_rows


@dataclass(frozen=True, eq=False)
class Basis(Value):
    """A subspace that holds the mixture, with axes as in Theorem 4.1 of LRSS.

    The subspace maximises the trace of the isotropic matrix of word pairs; the axes
    are those of its John ellipsoid.

    Attributes
    ----------
    axes : ndarray of shape (n_seen, n_kept)
        Orthonormal under the weights ``1 / shares``.
    shares, vocabulary : ndarray of shape (n_seen,)
        Each word's share of the isotropic vocabulary, and its column of X.
    n_features : int
        The number of columns of X.
    eigenvalues, mean : ndarray of shape (n_components,)
        Of the matrix of pairs; the coordinates of the corpus.
    distortion : float
        L·√n of Lemma 4.5.
    """

    axes: np.ndarray
    shares: np.ndarray
    vocabulary: np.ndarray
    n_features: int
    eigenvalues: np.ndarray
    mean: np.ndarray
    distortion: float

    @property
    def n_components(self) -> int:
        return len(self.mean)

    @property
    def n_kept(self) -> int:
        return self.axes.shape[1]

    @cached_property
    def components(self) -> np.ndarray:
        """The axes over all columns of X; cut axes are zero."""
        components = np.zeros((self.n_components, self.n_features))
        components[: self.n_kept, self.vocabulary] = self.axes.T
        return components

    @cached_property
    def word_shares(self) -> np.ndarray:
        """`shares`, over all columns of X."""
        return np.bincount(self.vocabulary, self.shares, self.n_features)

    def transform(self, counts: sparse.csr_array, thread_map: ThreadMap) -> np.ndarray:
        """Return the coordinates of each row's word frequencies."""
        words = needed_words(counts, self.vocabulary)
        columns = self.vocabulary[words]
        projector = word_table(
            lambda some: self.axes.take(some, axis=0) / self.shares[some, None],
            words,
            self.n_kept,
            thread_map,
        )

        def place(rows: sparse.csr_array) -> np.ndarray:
            known = keep_columns(rows, columns)
            lengths = row_sums(known)
            coordinates = np.zeros((len(lengths), self.n_components))
            coordinates[:, : self.n_kept] = known @ projector
            coordinates /= np.where(lengths > 0, lengths, 1)[:, None]
            coordinates[lengths == 0] = self.mean
            return coordinates

        return map_rows(place, counts, thread_map, self.n_components)


def fit_basis(
    corpus: Corpus,
    n_components: int,
    epsilon: float,
    rng: np.random.Generator,
    min_rounds: int = MIN_ROUNDS,
) -> tuple[Basis, Subspace]:
    """Return the basis, and the eigenpairs within it, from which mixtures start."""
    subspace = find_subspace(corpus, n_components, epsilon, rng, min_rounds)
    sample = corpus.sample(128, 50_000, rng)
    axes, distortion = spherical_basis(subspace, sample, epsilon, corpus.thread_map)
    roots, n_kept, rank = np.sqrt(subspace.copies), axes.shape[1], len(subspace.values)
    scaled = fill_by_ranges(
        lambda words: axes[words] * roots[words, None],
        np.empty(axes.shape),
        corpus.thread_map,
    )
    mean = (corpus.frequencies / subspace.copies) @ scaled
    basis = Basis(
        scaled,
        subspace.copies,
        corpus.vocabulary,
        corpus.n_features,
        np.pad(subspace.values, (0, n_components - rank)),
        np.pad(mean, (0, n_components - n_kept)),
        distortion,
    )
    return basis, subspace if n_kept == rank else subspace.within(axes)
