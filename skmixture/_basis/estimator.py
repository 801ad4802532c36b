"""The reduction of LRSS §4, as a transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skmixture._basis.model import Basis, fit_basis
from skmixture._core.base import MAX_COMPONENTS, CountTransformer
from skmixture._core.persist import fitted
from skmixture._data.validate import check_number


class L1SphericalBasis(CountTransformer):
    """Project counts on a subspace in which L1 balls are nearly round.

    The subspace is spanned by the matrix of word pairs, which is free of the
    sampling noise that inflates the diagonal in LSA. Directions in which a small L1
    step is a large Euclidean one are cut, so distances between the coordinates
    bound L1 distances between distributions, whatever the size of the vocabulary.

    Parameters
    ----------
    n_components : int, default=10
        The number of output columns, at most 2,000.
    epsilon : float, default=0.02
        The resolution, in L1 distance. It sets the cuts of rare words, small
        eigenvalues and short axes.
    aperture : int, default=None
        The most words that one document contributes to `fit`.
    n_jobs : int, default=None
        Threads; by default, those that `KMeans` would use. Results do not vary.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the thinning and the eigensolver.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The axes, longest first, orthonormal under the weights ``1 / word_shares_``.
        Cut axes are zero.
    n_components_ : int
        The number of axes kept.
    eigenvalues_ : ndarray of shape (n_components,)
        Of the scaled matrix of pairs, falling; zero past the eigenvalue cut.
    distortion_ : float
        L·√n of Lemma 4.5 in LRSS, as measured. For a vector v of the subspace with
        coordinates z, ``|v|₁ <= |z|₂ <= distortion_ * |v|₁``.
    word_shares_ : ndarray of shape (n_features,)
        Each word's share of the isotropic vocabulary; zero if it was never seen.
    mean_ : ndarray of shape (n_components,)
        The coordinates of the whole corpus, which an empty row is given.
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
    >>> from skmixture import L1SphericalBasis
    >>> X = [[9, 8, 0, 0], [7, 9, 0, 0], [0, 0, 8, 8], [0, 0, 9, 7]]
    >>> basis = L1SphericalBasis(n_components=3).fit(X)
    >>> basis.n_components_
    2
    >>> basis.inverse_transform(basis.transform([[3, 0, 0, 0]])).round(1)
    array([[0.5, 0.5, 0. , 0. ]])
    """

    n_components_ = fitted("n_kept")
    eigenvalues_ = fitted("eigenvalues")
    distortion_ = fitted("distortion")
    word_shares_ = fitted("word_shares")
    mean_ = fitted("mean")

    def __init__(
        self,
        n_components: int = 10,
        *,
        epsilon: float = 0.02,
        aperture: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.epsilon = epsilon
        self.aperture = aperture
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.n_components, "n_components", 1, MAX_COMPONENTS, whole=True)

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the basis.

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
            The fitted transformer.
        """
        with self._snapshots(X, sample_weight) as (corpus, rng, features):
            basis, _ = fit_basis(corpus, self.n_components, self.epsilon, rng)
        return self._assign(basis, features)

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of each row's word frequencies.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Counts. Words that `fit` never saw are ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Coordinates of order 1; zero for cut axes.
        """
        return self._by_rows(self._fitted().transform, X)


def as_transformer(basis: Basis, owner: CountTransformer) -> L1SphericalBasis:
    """Present the basis from which a mixture started, as its `basis_`."""
    shared = ("epsilon", "aperture", "n_jobs", "random_state")
    parameters = {name: getattr(owner, name) for name in shared}
    transformer = L1SphericalBasis(basis.n_components, **parameters)
    return transformer._assign(basis, owner._features())
