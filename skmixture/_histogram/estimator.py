"""Variable-width histograms: the estimator, and a function for one column."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from skmixture._core.persist import ModelEstimator, fitted, read_features
from skmixture._data.validate import (
    check_number,
    check_option,
    check_weights,
    make_generator,
)
from skmixture._histogram.model import Options, fit, fit_column
from skmixture._histogram.tally import make_tally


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
    options = _check_options(n_pieces, epsilon, solver)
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
    return fit_column(make_tally(column, checked), options)[:2]


class VariableWidthHistogram(OneToOneFeatureMixin, TransformerMixin, ModelEstimator):
    """Estimate the density of each column by a histogram with bins of any width.

    Bins are narrow where the density changes fast and wide where it is flat or thin.
    They aim at the least total variation distance from the truth, and keep the
    distribution function inside the data's Dvoretzky-Kiefer-Wolfowitz band. As a
    transformer, it replaces each value by the number of an interval: see `strategy`.

    Parameters
    ----------
    n_pieces : int, default=None
        Under ``"auto"``, the most bins; None sets no limit. Under ``"merge"``, the k
        of the k-piece histograms to compete with; None means 10. Under either, the
        most quantile codes.
    epsilon : float in (0, 1), default=None
        A total variation distance. Under ``"auto"``, how much of it may be given up
        to get fewer bins. Under ``"merge"``, the accuracy to aim for. None asks for
        the best that the sample allows.
    solver : {"auto", "merge"}, default="auto"
        ``"auto"`` is the more accurate, and needs no tuning. ``"merge"`` is the
        algorithm of [1]_, which has a worst-case guarantee and keeps more bins.
    strategy : {"quantile", "density"}, default="quantile"
        What `transform` numbers. ``"quantile"`` suits a classifier: five or more
        groups of about equal weight, and one for each value heavy enough to fill it,
        so that only a constant column has one code. ``"density"`` numbers the
        histogram's own bins, of which a flat column has one.

    Attributes
    ----------
    bin_edges_ : list of ndarray of shape (n_bins + 1,)
        Each column's rising edges. A bin holds its lower edge, and the last bin its
        upper edge too.
    densities_ : list of ndarray of shape (n_bins,)
        Each bin's share of the column's weight, divided by its width.
    n_bins_ : ndarray of shape (n_features,)
        The number of bins in each column.
    code_edges_ : list of ndarray of shape (n_codes + 1,)
        The edges of the intervals that `transform` numbers.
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
    array([ 1.,  3., nan])
    """

    bin_edges_ = fitted("edge_list")
    densities_ = fitted("density_list")
    code_edges_ = fitted("code_edge_list")
    n_bins_ = fitted("n_bins")
    background_weight_ = fitted("background_weight")

    def __init__(
        self,
        n_pieces: int | None = None,
        *,
        epsilon: float | None = None,
        solver: str = "auto",
        strategy: str = "quantile",
    ) -> None:
        self.n_pieces = n_pieces
        self.epsilon = epsilon
        self.solver = solver
        self.strategy = strategy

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
        options = _check_options(self.n_pieces, self.epsilon, self.solver)
        check_option(self.strategy, "strategy", ("quantile", "density"))
        # Infinity is refused after sorting, where finding it costs nothing.
        values = _as_numbers(X, estimator=self, ensure_all_finite=False)
        weights = None
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(values))
        model = fit(values, weights, options, self.strategy)
        return self._assign(model, read_features(X))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Replace each value by the number of its interval in `code_edges_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The values. Those beyond the edges get the first or the last code.

        Returns
        -------
        codes : ndarray of shape (n_samples, n_features)
            Whole numbers from 0, as floats; NaN where `X` is NaN.
        """
        model, values = self._fitted(), self._check_values(X)
        codes = model.transform(values)
        return codes.astype(np.float32) if values.dtype == np.float32 else codes

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Replace each code by the centre of its interval.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Codes, or NaN.

        Returns
        -------
        centres : ndarray of shape (n_samples, n_features)
            NaN where `X` is NaN.
        """
        model, codes = self._fitted(), _as_numbers(X, ensure_all_finite=False)
        if codes.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {codes.shape[1]} columns, expected {self.n_features_in_}."
            )
        return model.centres(codes)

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
        return self._fitted().log_density(self._check_values(X))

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
        return self._fitted().cdf(self._check_values(X))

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
        check_number(n_samples, "n_samples", 1, whole=True)
        return self._fitted().sample(n_samples, make_generator(random_state))

    def _check_values(self, X: ArrayLike) -> np.ndarray:
        values = _as_numbers(X, input_name="X", ensure_all_finite="allow-nan")
        validate_data(self, X, reset=False, skip_check_array=True)
        return values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_options(n_pieces: Any, epsilon: Any, solver: Any) -> Options:
    check_number(n_pieces, "n_pieces", 1, whole=True, optional=True)
    check_number(epsilon, "epsilon", 0, 1, closed="neither", optional=True)
    check_option(solver, "solver", ("auto", "merge"))
    return Options(n_pieces, epsilon or 0.0, solver)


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
