"""How topics differ between groups, and change along a number or a date."""

from typing import Any, Self

import numpy as np

from skmixture._inspect.effects import Effects
from skmixture._inspect.reading import split_pipeline
from skmixture._inspect.words import topic_names
from skmixture.plot._shared import AS_TEXT, heaviest, panels, shorten

_CURVE_POINTS = 60


class TopicEffectsDisplay:
    """The effect of one covariate on each topic, with pointwise intervals.

    Levels are drawn as differences from the first, in a panel for each other level.
    A number or a date is drawn as a trend, in a panel for each topic, with the other
    covariates' terms at their means.

    Parameters
    ----------
    estimate, lower, upper : ndarray of shape (n_topics, n_values)
        The differences, or the mean proportions, and their intervals.
    values : ndarray of shape (n_values,)
        The levels compared, or the points along the trend.
    labels : list of str
        One for each topic.
    covariate : str
        Its name.
    reference : object, default=None
        The level that the others are compared with; None for a trend.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
        The panels.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_blocks
    >>> from skmixture.plot import TopicEffectsDisplay
    >>> X, _ = make_blocks(300)
    >>> model = SnapshotMixtureEstimator(3).fit(X)
    >>> about = {"side": ["left", "right"] * 150, "day": range(300)}
    >>> TopicEffectsDisplay.from_estimator(model, X, about, "side").estimate.shape
    (3, 1)
    >>> len(TopicEffectsDisplay.from_estimator(model, X, about, "day").axes_)
    3
    """

    def __init__(
        self,
        estimate: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        values: np.ndarray,
        labels: list[str],
        covariate: str,
        reference: object = None,
    ) -> None:
        self.estimate = estimate
        self.lower = lower
        self.upper = upper
        self.values = values
        self.labels = labels
        self.covariate = covariate
        self.reference = reference

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        covariates: Any,
        covariate: str | None = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        level: float = 0.95,
        splines: Any = None,
        vocabulary: Any = None,
        max_topics: int = 30,
        ax: Any = None,
    ) -> Self:
        """Fit the regression of `skmixture.topic_effects`, and draw one covariate.

        Parameters
        ----------
        estimator : estimator or Pipeline
            A fitted topic or cluster model, or a pipeline that ends in one.
        X, covariates
            As in `skmixture.topic_effects`.
        covariate : str, default=None
            Which to draw; by default, the first. One with only two values is drawn
            as a difference.
        groups, sample_weight, level, splines
            As in `skmixture.topic_effects`.
        vocabulary : array-like or dict, default=None
            As in `skmixture.top_words`.
        max_topics : int, default=30
            The most topics to draw; the heaviest are chosen.
        ax : matplotlib Axes or array-like of them, default=None
            One for each panel; by default, a new figure.

        Returns
        -------
        TopicEffectsDisplay
            The display, drawn.
        """
        effects = Effects(estimator, X, covariates, groups, sample_weight, splines)
        known = [each.name for each in effects.covariates]
        name = next(iter(known), None) if covariate is None else str(covariate)
        if name not in known:
            raise ValueError(f"covariate must be one of {known}, got {covariate!r}.")
        chosen = effects.covariates[known.index(name)]
        points = np.unique(chosen.numbers)
        is_trend = chosen.levels is None and len(points) > 2
        if is_trend:
            points = np.linspace(points[0], points[-1], _CURVE_POINTS)
        contrasts, values = effects.rows_at(chosen, points), chosen.as_given(points)
        reference = None
        if not is_trend:
            contrasts, reference, values = (
                contrasts[1:] - contrasts[0],
                values[0],
                values[1:],
            )
        found = effects.estimate(contrasts, level)
        shown = heaviest(split_pipeline(estimator)[1], max_topics)
        labels = np.array(topic_names(estimator, vocabulary))[shown].tolist()
        bands = found.estimate[shown], found.lower[shown], found.upper[shown]
        return cls(*bands, values, labels, chosen.name, reference).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the differences or the trends.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of them, default=None
            One for each panel; by default, a new figure.

        Returns
        -------
        TopicEffectsDisplay
            Itself.
        """
        draw = self._trends if self.reference is None else self._differences
        self.axes_ = draw(ax)
        self.figure_ = self.axes_[0].figure
        for axes in self.axes_:
            axes.spines[["top", "right"]].set_visible(False)
        return self

    def _differences(self, ax: Any) -> np.ndarray:
        n_topics, n_levels = self.estimate.shape
        grid = panels(ax, n_levels, 1.1 + 0.24 * n_topics, margin=3.4)
        order = np.argsort(self.estimate[:, 0], kind="stable")
        labels, places = [shorten(self.labels[j], 40) for j in order], range(n_topics)
        for j, (axes, value) in enumerate(zip(grid, self.values, strict=True)):
            axes.axvline(0, color="0.6", linewidth=1)
            axes.hlines(places, self.lower[order, j], self.upper[order, j])
            axes.plot(self.estimate[order, j], places, "o", markersize=4)
            axes.set_yticks(places, labels, **AS_TEXT)
            axes.grid(axis="y", color="0.93")
            axes.set_axisbelow(True)
            title = f"{_as_label(value)} − {_as_label(self.reference)}"
            axes.set_title(
                f"{shorten(self.covariate)}:\n{title}", fontsize="medium", **AS_TEXT
            )
            axes.set_xlabel("difference in proportion")
            axes.xaxis.set_major_formatter(_as_percent)
            axes.locator_params(axis="x", nbins=4)
            if ax is None:
                axes.tick_params(labelleft=axes.get_subplotspec().is_first_col())
                if j:
                    axes.sharex(grid[0])
        return grid

    def _trends(self, ax: Any) -> np.ndarray:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        grid = panels(ax, len(self.labels), 2.1)
        for j, axes in enumerate(grid):
            axes.fill_between(
                self.values, self.lower[j], self.upper[j], alpha=0.25, lw=0
            )
            axes.plot(self.values, self.estimate[j])
            axes.update_datalim([(axes.dataLim.x0, 0)])  # a flat trend should look flat
            axes.autoscale_view()
            axes.set_title(shorten(self.labels[j], 32), fontsize="small", **AS_TEXT)
            axes.set_xlabel(shorten(self.covariate), **AS_TEXT)
            axes.yaxis.set_major_formatter(_as_percent)
            if self.values.dtype.kind == "M":
                dates = AutoDateLocator(minticks=2, maxticks=5)
                axes.xaxis.set(
                    major_locator=dates, major_formatter=ConciseDateFormatter(dates)
                )
        return grid


def _as_percent(value: float, _: int) -> str:
    return f"{round(100 * value, 9) + 0:g}%".replace("-", "−")


def _as_label(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else shorten(value)
