"""A picture of a fitted prior of rates, and of what it does to each coin."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skmixture._data.validate import check_number

_N_BINS = 200


class CoinDisplay:
    """The learned prior of the rates, beside some coins' shrinkage and intervals.

    Use `from_estimator` to make one.

    Parameters
    ----------
    bias_ranges : ndarray of shape (n_atoms, 2)
        The ends of each cell of the prior, equal for a spike.
    weights : ndarray of shape (n_atoms,)
        The probability of each.
    coins : ndarray of shape (n_coins, 5), default=None
        Flips, observed rate, posterior mean, and the two ends of the interval.
    names : sequence of length n_coins, default=None
        What to call each coin.
    band : callable, default=None
        Like `CoinMixtureEstimator.prior_band`: from edges to each bin's interval.
    level : float, default=0.95
        The probability of the intervals and the band, for the legends.
    unit : str, default="Flips"
        What the first column of `coins` counts.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes
        The prior's axes, then the coins' if there are any.
    spike_ax_ : matplotlib Axes or None
        The axes of the spikes' probabilities, if they hold over 0.5% of the prior.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skmixture import CoinMixtureEstimator
    >>> from skmixture.plot import CoinDisplay
    >>> X = [[1, 9], [30, 70], [4, 4], [55, 45], [2, 38]]
    >>> display = CoinDisplay.from_estimator(CoinMixtureEstimator().fit(X), X)
    >>> len(display.ax_)
    2
    """

    def __init__(
        self,
        bias_ranges: np.ndarray,
        weights: np.ndarray,
        *,
        coins: np.ndarray | None = None,
        names: Sequence[Any] | None = None,
        band: Callable[[np.ndarray], np.ndarray] | None = None,
        level: float = 0.95,
        unit: str = "Flips",
    ) -> None:
        self.bias_ranges = bias_ranges
        self.weights = weights
        self.coins = coins
        self.names = names
        self.band = band
        self.level = level
        self.unit = unit

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        *,
        level: float = 0.95,
        n_coins: int = 25,
        names: Sequence[Any] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted estimator's prior, and its verdict on some rows.

        Parameters
        ----------
        estimator : CoinMixtureEstimator or Pipeline
            A fitted estimator, or a pipeline that ends in one.
        X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
            Coins, in the form given to `fit`. Without them only the prior is drawn.
        level : float, default=0.95
            The probability of each interval, and of the prior's band.
        n_coins : int, default=25
            The most rows to draw, taken evenly from the fewest flips to the most.
        names : sequence of length n_samples, default=None
            What to call the rows; by default a DataFrame's index, unless it is numbers.
        ax : matplotlib Axes, or a pair of them if X is given, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        CoinDisplay
            The drawn display.
        """
        check_is_fitted(estimator)
        check_number(n_coins, "n_coins", 1, whole=True)
        if names is None and hasattr(X, "iloc") and X.index.dtype.kind not in "iuf":
            names = X.index
        if isinstance(estimator, Pipeline):
            if X is not None and len(estimator) > 1:
                X = estimator[:-1].transform(X)
            estimator = estimator[-1]
        display = cls(
            estimator.bias_ranges_,
            estimator.weights_,
            band=partial(estimator.prior_band, level=level),
            level=level,
            unit="Exposure" if estimator.input == "exposure" else "Flips",
        )
        if X is not None:
            coins = _describe_coins(estimator, X, level)
            steps = np.linspace(0, len(coins) - 1, min(n_coins, len(coins))).round()
            rows = np.argsort(coins[:, 0], kind="stable")[steps.astype(int)]
            display.coins = coins[rows]
            if names is not None:
                if len(names := list(names)) != len(coins):
                    raise ValueError(f"Got {len(names)} names for {len(coins)} rows.")
                display.names = [names[row] for row in rows]
        return display.plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the prior, and the coins below it.

        Parameters
        ----------
        ax : matplotlib Axes, or a pair of them if there are coins, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        CoinDisplay
            This display.
        """
        import matplotlib.pyplot as plt

        heights = [1] if self.coins is None else [1, 2]
        if ax is None:
            _, ax = plt.subplots(
                len(heights),
                sharex=True,
                height_ratios=heights,
                figsize=(7, 1.4 + 1.8 * sum(heights)),
                layout="constrained",
            )
        self.ax_ = np.ravel(ax)
        if len(self.ax_) != len(heights):
            raise ValueError(
                f"ax must hold {len(heights)} axes (the prior's, then any coins'), "
                f"got {len(self.ax_)}."
            )
        self.figure_ = self.ax_[0].figure
        low, high = self._limits()
        # Rates that span decades would all be drawn at zero.
        is_log = high > 30 * self._quantiles(0.5)[0] and self._quantiles(0.02)[0] > 0
        if is_log:
            low, high = max(low, self._quantiles(0.02)[0] / 30) / 1.3, high * 1.3
        else:
            margin = 0.04 * (high - low) or 0.05 * min(high, abs(1 - high)) or 0.01
            low, high = low - margin, high + margin
        for axes in self.ax_:
            axes.set(xscale="log" if is_log else "linear", xlim=(low, high))
        self._draw_prior(self.ax_[0], is_log)
        if self.coins is not None:
            self._draw_coins(self.ax_[1], self.coins)
        self.ax_[-1].set_xlabel("Rate")
        return self

    def _quantiles(self, *shares: float) -> np.ndarray:
        cells = np.searchsorted(np.cumsum(self.weights), shares)
        return self.bias_ranges[cells].mean(axis=1)

    def _limits(self) -> tuple[float, float]:
        shown = self._quantiles(0.001, 0.999)
        if self.coins is not None:
            shown = np.r_[shown, self.coins[:, 2:].ravel()]
            # Show observed rates too, unless they would squeeze the rest to nothing.
            rates, reach = self.coins[:, 1], 2 * np.ptp(shown)
            near = (rates >= shown.min() - reach) & (rates <= shown.max() + reach)
            shown = np.r_[shown, rates[near]]
        return shown.min(), shown.max()

    def _draw_prior(self, ax: Any, is_log: bool) -> None:
        left, right = self.bias_ranges.T
        is_spike = left == right
        ax.set_title("Learned distribution of the true rates")
        self.spike_ax_, density_ax = None, ax
        if self.weights[is_spike].sum() > 0.005:
            self.spike_ax_ = axes = ax if is_spike.all() else ax.twinx()
            places, weights = left[is_spike], self.weights[is_spike]
            axes.vlines(places, 0, weights, color="C3")
            axes.plot(places, weights, "o", color="C3", markersize=4)
            axes.set_ylim(0, 1.1 * max(weights.max(), 0.02))
            axes.set_ylabel("Probability of a spike", color="C3")

        low, high = np.clip(ax.get_xlim(), 0, np.inf if self.unit == "Exposure" else 1)
        edges = (np.geomspace if is_log else np.linspace)(low, high, _N_BINS + 1)
        below = np.r_[0, self.weights[~is_spike].cumsum()]
        masses = np.diff(np.interp(edges, np.r_[left.min(), right[~is_spike]], below))
        band = np.zeros((_N_BINS, 2)) if self.band is None else self.band(edges)
        if is_spike.all():
            if not np.diff(band).any():
                return
            density_ax = ax.twinx()
        self._draw_density(density_ax, is_log, edges, np.vstack([masses, band.T]))

    def _draw_density(
        self, ax: Any, is_log: bool, edges: np.ndarray, masses: np.ndarray
    ) -> None:
        """Draw the bins' estimated masses, and their lower and upper bounds."""
        density, lower, upper = masses / np.diff(np.log10(edges) if is_log else edges)
        centres = (edges[1:] + edges[:-1]) / 2
        # A density may be infinite at 0 or 1, and should not flatten the rest.
        top = min(density.max(), max(2 * density[2:-2].max(), 5 * density.mean()))
        if top:
            ax.plot(centres, density, color="C0", label="Estimate")
        if np.any(lower < upper):
            label = f"{100 * self.level:g}% band"
            ax.fill_between(centres, lower, upper, alpha=0.3, linewidth=0, label=label)
            top = np.clip(upper.max(), top, 2 * top or 1.5 * np.sort(upper)[-4])
            ax.legend(frameon=False)
        ax.set_ylim(0, 1.1 * top or 1)
        ax.set_ylabel("Density per decade" if is_log else "Density", color="C0")

    def _draw_coins(self, ax: Any, coins: np.ndarray) -> None:
        flips, rates, means, lower, upper = coins.T
        rows = np.arange(len(coins))
        shown = np.clip(rates, *ax.get_xlim())
        ax.hlines(rows, shown, means, color="0.6", linestyle=":", linewidth=1)
        label = f"{100 * self.level:g}% interval"
        ax.hlines(rows, lower, upper, color="C0", linewidth=3, alpha=0.5, label=label)
        ax.plot(means, rows, "o", color="C0", markersize=5, label="Shrunken")
        if np.isfinite(rates).any():
            ax.plot(rates, rows, "x", color="k", markersize=5, label="Observed")
        labels = [f"{count:,.10g}" for count in flips.round(2)]
        if self.names is not None:
            labels = [f"{a} ({b})" for a, b in zip(self.names, labels, strict=True)]
        ax.set_yticks(rows, labels, fontsize=8, parse_math=False)
        ax.set_ylabel(self.unit)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)


def _describe_coins(estimator: Any, X: Any, level: float) -> np.ndarray:
    """Return each row's flips, rate, mean and interval."""
    found = [estimator.predict(X), estimator.credible_interval(X, level)]
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "shape") else np.array(X)
    rates = np.full(X.shape[0], np.nan)  # a document has no rate of its own
    if estimator.components_.shape[1] > 2:
        flips = np.ravel(sparse.csr_array(X).sum(axis=1))
    else:
        pair = _safe_indexing(X, [0, 1], axis=1)
        heads, second = np.asarray(
            pair.toarray() if sparse.issparse(X) else pair, float
        ).T
        flips = second if estimator.input in ("trials", "exposure") else heads + second
        np.divide(heads, flips, out=rates, where=flips > 0)
    return np.column_stack([flips, rates, *found])
