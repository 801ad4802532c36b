"""Variable-width histograms: the estimator, and a function for one column."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skmixture._data.validate import (
    check_number,
    check_option,
    check_weights,
    make_generator,
)
from skmixture._histogram.coarsen import coarsen
from skmixture._histogram.lookup import bin_numbers, log_density, look_up
from skmixture._histogram.merge import merge_edges
from skmixture._histogram.partition import choose_edges
from skmixture._histogram.rounding import read_ties
from skmixture._histogram.tally import bin_masses, make_tally

_MERGE_PIECES = 10


def histogram(
    x: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    n_pieces: int | None = None,
    epsilon: float | None = None,
    solver: str = "auto",
) -> tuple[np.ndarray, np.ndarray]:
    """Compute a histogram whose bins are chosen from the data.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        The values. NaN and masked entries are left out.
    weights : array-like of shape (n_samples,), default=None
        Non-negative weights. An integer weight equals repeating the value.
    n_pieces, epsilon, solver
        As in :class:`VariableWidthHistogram`.

    Returns
    -------
    density : ndarray of shape (n_bins,)
        Each bin's share of the weight, divided by its width.
    edges : ndarray of shape (n_bins + 1,)
        Rising edges. The pair is ready for Matplotlib's ``ax.stairs``.

    Examples
    --------
    >>> import numpy as np
    >>> from skmixture import histogram
    >>> histogram(np.repeat([1, 2, 3, 4], [100, 100, 100, 700]))
    (array([0.1, 0.7]), array([0.5, 3.5, 4.5]))
    """
    _check_parameters(n_pieces, epsilon, solver)
    # check_array would take longer than the histogram of a small array.
    if type(x) is np.ndarray and x.dtype.kind in "iuf":
        column = x
    else:
        column = _as_numbers(x, ensure_2d=False, ensure_all_finite=False)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(
            f"x must be one column of values, got shape {column.shape}. For several "
            "columns, use VariableWidthHistogram."
        )
    checked = None if weights is None else check_weights(weights, column.size)
    return _fit_column(column, checked, n_pieces, epsilon, solver)[:2]


class VariableWidthHistogram(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Estimate the density of each column by a histogram with bins of any width.

    Bins are narrow where the density changes fast and wide where it is flat or thin.
    As a transformer, it replaces each value by the number of its bin.

    Parameters
    ----------
    n_pieces : int, default=None
        Under ``"auto"``, the most bins; None sets no limit. Under ``"merge"``, the k
        of the k-piece histograms to compete with; None means 10.
    epsilon : float in (0, 1), default=None
        A total variation distance. Under ``"auto"``, how much of it may be given up
        to get fewer bins. Under ``"merge"``, the accuracy to aim for. None asks for
        the best that the sample allows.
    solver : {"auto", "merge"}, default="auto"
        ``"auto"`` is the more accurate, and needs no tuning. ``"merge"`` is the
        algorithm of [1]_, which has a worst-case guarantee and keeps more bins.

    Attributes
    ----------
    bin_edges_ : list of ndarray of shape (n_bins + 1,)
        Each column's rising edges. A bin holds its lower edge, and the last bin its
        upper edge too.
    densities_ : list of ndarray of shape (n_bins,)
        Each bin's share of the column's weight, divided by its width.
    n_bins_ : ndarray of shape (n_features,)
        The number of bins in each column.
    background_weight_ : ndarray of shape (n_features,)
        The weight, about 1 / n_samples, that scores give to a Cauchy density, so that
        they are finite in empty bins and beyond the edges.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had any.

    References
    ----------
    .. [1] S. Chan, I. Diakonikolas, R. Servedio and X. Sun, "Near-Optimal Density
       Estimation in Near-Linear Time Using Variable-Width Histograms", 2014.

    Examples
    --------
    >>> import numpy as np
    >>> from skmixture import VariableWidthHistogram
    >>> rng = np.random.default_rng(0)
    >>> x = np.concatenate([rng.uniform(1, 2, 3000), rng.uniform(2, 9, 1000)])
    >>> model = VariableWidthHistogram().fit(x[:, None])
    >>> model.bin_edges_[0].round(1)
    array([1., 2., 9.])
    >>> model.transform([[1.5], [3.0], [np.nan]]).ravel()
    array([ 0.,  1., nan])
    """

    __module__ = "skmixture"

    def __init__(
        self,
        n_pieces: int | None = None,
        *,
        epsilon: float | None = None,
        solver: str = "auto",
    ) -> None:
        self.n_pieces = n_pieces
        self.epsilon = epsilon
        self.solver = solver

    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Choose the bins of each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN is left out, column by column.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight equals repeating the row.

        Returns
        -------
        self : VariableWidthHistogram
            The fitted estimator.
        """
        settings = self.n_pieces, self.epsilon, self.solver
        _check_parameters(*settings)
        # Infinity is refused after sorting, where finding it costs nothing.
        values = _as_numbers(X, estimator=self, ensure_all_finite=False)
        weights = None
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(values))
        fits = []
        for number, column in enumerate(values.T):
            try:
                fits.append(_fit_column(column, weights, *settings))
            except ValueError as error:
                raise ValueError(f"Column {number} of X: {error}") from None

        validate_data(self, X, skip_check_array=True)
        self.densities_, self.bin_edges_, sizes = map(list, zip(*fits, strict=True))
        self.n_bins_ = np.array([density.size for density in self.densities_])
        self.background_weight_ = 1 / (1 + np.array(sizes))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Replace each value by the number of its bin.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. Those beyond the edges go to the first or the last bin.

        Returns
        -------
        codes : ndarray of shape (n_samples, n_features)
            Whole numbers from 0, as floats; NaN where `X` is NaN.
        """
        values = self._check_values(X)
        codes = bin_numbers(values, self.bin_edges_)
        return codes.astype(np.float32) if values.dtype == np.float32 else codes

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Replace each bin number by the centre of its bin.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Bin numbers, or NaN.

        Returns
        -------
        centres : ndarray of shape (n_samples, n_features)
            NaN where `X` is NaN.
        """
        check_is_fitted(self)
        codes = _as_numbers(X, ensure_all_finite=False)
        if codes.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {codes.shape[1]} columns, expected {self.n_features_in_}."
            )
        centres = [(edges[:-1] + edges[1:]) / 2 for edges in self.bin_edges_]
        return look_up(codes, centres)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Compute each row's log density, taking the columns as independent.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. NaN adds nothing to its row's score.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            Always finite: see `background_weight_`.
        """
        values = self._check_values(X)
        return log_density(
            values, self.bin_edges_, self.densities_, self.background_weight_
        )

    def score(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the mean log density of the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the mean.

        Returns
        -------
        score : float
            Higher is better.
        """
        scores = self.score_samples(X)
        weights = check_weights(sample_weight, scores.size)
        return float(np.average(scores, weights=weights / weights.max()))

    def cdf(self, X: ArrayLike) -> np.ndarray:
        """Compute the mass of each column's histogram below each value.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_features)
            From 0 to 1; NaN where `X` is NaN.
        """
        values = self._check_values(X)
        result = np.empty(values.shape)
        for j, edges in enumerate(self.bin_edges_):
            result[:, j] = np.interp(values[:, j], edges, self._cumulative(j))
        return result

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw rows from the histograms, each column on its own.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState or Generator, default=None
            Pass an int for the same rows every time.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The new rows.
        """
        check_is_fitted(self)
        check_number(n_samples, "n_samples", 1, whole=True)
        draws = make_generator(random_state).random((n_samples, self.n_features_in_))
        for j, edges in enumerate(self.bin_edges_):
            draws[:, j] = np.interp(draws[:, j], self._cumulative(j), edges)
        return draws

    def _cumulative(self, feature: int) -> np.ndarray:
        masses = self.densities_[feature] * np.diff(self.bin_edges_[feature])
        cumulative = np.concatenate(([0.0], masses.cumsum()))
        return cumulative / cumulative[-1]

    def _check_values(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        values = _as_numbers(X, input_name="X", ensure_all_finite="allow-nan")
        validate_data(self, X, reset=False, skip_check_array=True)
        return values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_parameters(n_pieces: Any, epsilon: Any, solver: Any) -> None:
    check_number(n_pieces, "n_pieces", 1, whole=True, optional=True)
    check_number(epsilon, "epsilon", 0, 1, closed="neither", optional=True)
    check_option(solver, "solver", ("auto", "merge"))


def _as_numbers(X: Any, **options: Any) -> np.ndarray:
    """Return an array of real numbers, with NaN for whatever is missing."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    values = check_array(X, dtype="numeric", **options)
    if values.dtype.kind in "Mm":  # as numbers, missing dates would read as -2**63
        raise ValueError(
            f"Cannot bin values of type {values.dtype}. Convert dates and durations "
            "to numbers, in the unit that the edges should have."
        )
    return values if values.dtype.kind in "biuf" else values.astype(float)


def _fit_column(
    column: np.ndarray,
    weights: np.ndarray | None,
    n_pieces: int | None,
    epsilon: float | None,
    solver: str,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a column's densities, edges and effective sample size."""
    observed = make_tally(column, weights)
    tally = read_ties(observed)
    if solver == "merge":
        edges = merge_edges(tally, n_pieces or _MERGE_PIECES, epsilon or 0.0)
    else:
        edges = choose_edges(tally)
        if n_pieces or epsilon:
            masses = bin_masses(tally, edges)
            edges = coarsen(edges, masses, n_pieces or math.inf, epsilon or 0.0)
    edges[0] = min(edges[0], observed.values[0])
    edges[-1] = max(edges[-1], observed.values[-1])
    density = bin_masses(observed, edges) / (edges[1:] - edges[:-1])
    return density, edges, tally.n_effective
