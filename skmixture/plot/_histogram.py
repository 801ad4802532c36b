"""Drawing a variable-width histogram."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skmixture import VariableWidthHistogram, histogram
from skmixture._data.validate import check_number, check_option

# Linear axes fail when the middle 90% of the mass spans less of the range than this,
_LEAST_BULK_WIDTH = 0.1
# or when a tenth of the mass lies lower than this share of the tallest bin.
_LEAST_BULK_HEIGHT = 0.02


class HistogramDisplay:
    """A variable-width histogram, on axes that suit its tails.

    Build one with :meth:`from_estimator` or :meth:`from_values`.

    Parameters
    ----------
    density : array-like of shape (n_bins,)
        The height of each bin.
    edges : array-like of shape (n_bins + 1,)
        Rising edges.
    feature_name : str, default=None
        The label of the x axis.

    Attributes
    ----------
    stairs_ : matplotlib.patches.StepPatch
        The histogram.
    ax_ : matplotlib.axes.Axes
        Its axes.
    figure_ : matplotlib.figure.Figure
        Its figure.

    Examples
    --------
    >>> import numpy as np
    >>> from skmixture.plot import HistogramDisplay
    >>> x = np.random.default_rng(0).standard_cauchy(10_000)
    >>> HistogramDisplay.from_values(x).ax_.get_xscale()
    'symlog'
    """

    def __init__(
        self, density: ArrayLike, edges: ArrayLike, *, feature_name: str | None = None
    ) -> None:
        self.density = np.asarray(density, dtype=float)
        self.edges = np.asarray(edges, dtype=float)
        self.feature_name = feature_name

    @classmethod
    def from_estimator(
        cls, estimator: VariableWidthHistogram, feature: int | str = 0, **kwargs: Any
    ) -> Self:
        """Draw one column of a fitted estimator.

        Parameters
        ----------
        estimator : VariableWidthHistogram
            The fitted estimator.
        feature : int or str, default=0
            The column's number or name.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : HistogramDisplay
            The drawn display.
        """
        check_is_fitted(estimator)
        names = list(estimator.get_feature_names_out())
        if not isinstance(feature, Integral):
            check_option(feature, "feature", names)
            feature = names.index(feature)
        number = int(feature)
        check_number(number, "feature", 0, len(names) - 1, whole=True)
        density, edges = estimator.densities_[number], estimator.bin_edges_[number]
        return cls(density, edges, feature_name=names[number]).plot(**kwargs)

    @classmethod
    def from_values(
        cls, x: ArrayLike, weights: ArrayLike | None = None, **kwargs: Any
    ) -> Self:
        """Draw the automatic histogram of some values.

        Parameters
        ----------
        x : array-like of shape (n_samples,)
            The values. The name of a Series labels the x axis.
        weights : array-like of shape (n_samples,), default=None
            The weight of each value.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : HistogramDisplay
            The drawn display.
        """
        name = getattr(x, "name", None)
        return cls(*histogram(x, weights), feature_name=name).plot(**kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        xscale: str = "auto",
        yscale: str = "auto",
        **kwargs: Any,
    ) -> Self:
        """Draw the histogram.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; None makes a new figure.
        xscale : {"auto", "linear", "log"}, default="auto"
            ``"log"`` compresses the tails, and copes with zero and negative values by
            staying linear in the bulk. ``"auto"`` picks it if the tails are long.
        yscale : {"auto", "linear", "log"}, default="auto"
            ``"auto"`` picks ``"log"`` along with a compressed x axis, or if one spike
            would flatten the rest.
        **kwargs : dict
            Passed to Matplotlib's ``Axes.stairs``.

        Returns
        -------
        display : HistogramDisplay
            This display.
        """
        import matplotlib.pyplot as plt

        check_option(xscale, "xscale", ("auto", "linear", "log"))
        check_option(yscale, "yscale", ("auto", "linear", "log"))
        density, edges = self.density, self.edges
        masses = density * np.diff(edges)
        masses /= masses.sum()
        low, *quartiles, high = np.interp(
            [0.05, 0.25, 0.5, 0.75, 0.95], np.append(0, masses.cumsum()), edges
        )
        if xscale == "auto":
            long_tails = high - low < _LEAST_BULK_WIDTH * (edges[-1] - edges[0])
            xscale = "log" if long_tails else "linear"
        if yscale == "auto":
            dwarfed = masses[density < _LEAST_BULK_HEIGHT * density.max()].sum() > 0.1
            yscale = "log" if dwarfed or xscale == "log" else "linear"

        self.ax_ = plt.subplots()[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self.ax_.set(ylabel="Density", yscale=yscale)
        label = "" if self.feature_name is None else self.feature_name
        self.ax_.set_xlabel(label, parse_math=False)
        if xscale == "log":
            _compress_tails(self.ax_, edges, quartiles, high - low)
        style: dict[str, Any] = {"fill": True, "alpha": 0.7}
        self.stairs_ = self.ax_.stairs(density, edges, **(style | kwargs))
        # Without an outline, a bin narrower than a pixel would vanish.
        if self.stairs_.get_fill() and not {"edgecolor", "ec"} & kwargs.keys():
            self.stairs_.set_edgecolor(self.stairs_.get_facecolor())
            self.stairs_.set_linewidth(kwargs.get("linewidth", kwargs.get("lw", 0.8)))
        return self


def _compress_tails(
    ax: Any, edges: np.ndarray, quartiles: list[float], bulk_width: float
) -> None:
    """Make the x axis logarithmic in the distance from zero, or from a far median."""
    lower, median, upper = quartiles
    # The larger measure of spread serves when most of the mass is one atom.
    spread = max(upper - lower, bulk_width / 100)
    linear = 10 ** np.round(np.log10(spread))
    if abs(median) > 10 * spread:
        centre = np.round(median / linear) * linear
        ax.set_xscale(
            "function",
            functions=(
                lambda x: np.arcsinh((x - centre) / linear),
                lambda u: np.sinh(u) * linear + centre,
            ),
        )
        reach = np.log10(np.abs(edges - centre).max() / linear)
        offsets = linear * 10 ** np.arange(1, reach, max(1, np.ceil(reach / 3)))
        ticks = centre + np.concatenate((-offsets, [0], offsets))
        ticks = ticks[(ticks >= edges[0]) & (ticks <= edges[-1])]
        ax.set_xticks(ticks, [f"{tick:.12g}" for tick in ticks])
    elif edges[0] > linear / 100:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=linear)
        ax.xaxis.get_major_locator().set_params(numticks=5)
