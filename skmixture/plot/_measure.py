"""The learned mixing measure: on a triangle, on a map, or as a table of kinds."""

from typing import Any, Self

import numpy as np

from skmixture._inspect.reading import given_names, in_use, split_pipeline, topics_of
from skmixture._inspect.words import rank_words
from skmixture.plot._kinds import draw_kinds
from skmixture.plot._shared import AS_TEXT, shorten

_TRIANGLE = np.array([[0.5, 0.75**0.5], [0.0, 0.0], [1.0, 0.0]])
_MAX_LABELS = 20
_MAX_MAPPED, _MAX_TABULATED = 4, 100  # topics


def _place_topics(topics: np.ndarray) -> np.ndarray:
    """Give each topic a corner: beyond three, on a circle beside those most like it."""
    if len(topics) <= 3:
        return _TRIANGLE[3 - len(topics) :]
    roots = np.sqrt(topics)
    roots -= roots.mean(axis=0)
    _, axes = np.linalg.eigh(roots @ roots.T)
    ranks = np.argsort(np.argsort(np.arctan2(axes[:, -2], axes[:, -1])))
    angles = 2 * np.pi * (ranks - ranks[0]) / len(topics)
    return np.column_stack([np.sin(angles), np.cos(angles)])


class MixingMeasureDisplay:
    """Where a mixing measure has its mass, and which topics go together.

    Up to four topics, and any clusters, are corners, and each atom is drawn at their
    mean; with three this is the simplex itself. An atom's area is its weight, and its
    colour is its main topic.

    More topics are the rows of a table, related ones side by side. On the left are
    their correlations; white is that of unrelated topics, which is negative because
    proportions sum to 1. On the right, each column is a common kind of document, headed
    by its share of the corpus, and a dot's area is the topic's proportion in that kind.

    Parameters
    ----------
    proportions : ndarray of shape (n_atoms, n_topics)
        The topic proportions of each atom.
    weights : ndarray of shape (n_atoms,)
        Their weights.
    corners : ndarray of shape (n_topics, 2)
        Where each topic is drawn.
    labels : list of str
        One for each topic.
    correlation : ndarray of shape (n_topics, n_topics), default=None
        If given, the table is drawn, of the first hundred topics at most.

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
        The atoms, or the dots of the table.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_mixture
    >>> from skmixture.plot import MixingMeasureDisplay
    >>> model = SnapshotMixtureEstimator(3).fit(make_mixture(shape="ring")[0])
    >>> MixingMeasureDisplay.from_estimator(model).corners.shape
    (3, 2)
    """

    def __init__(
        self,
        proportions: np.ndarray,
        weights: np.ndarray,
        corners: np.ndarray,
        labels: list[str],
        correlation: np.ndarray | None = None,
    ) -> None:
        self.proportions = proportions
        self.weights = weights
        self.corners = corners
        self.labels = labels
        self.correlation = correlation

    @classmethod
    def from_estimator(
        cls, estimator: Any, vocabulary: Any = None, *, ax: Any = None
    ) -> Self:
        """Draw the measure of a fitted model, with topics named by their top words.

        Parameters
        ----------
        estimator : estimator or Pipeline
            A fitted `SnapshotMixtureEstimator` or `KSpikeMixtureEstimator`, or a
            pipeline that ends in one.
        vocabulary : array-like or dict, default=None
            As in `skmixture.top_words`.
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure.

        Returns
        -------
        MixingMeasureDisplay
            The display, drawn.
        """
        _, model = split_pipeline(estimator)
        if not hasattr(model, "effective_documents_"):
            raise TypeError(
                "MixingMeasureDisplay draws a SnapshotMixtureEstimator or a "
                f"KSpikeMixtureEstimator, not {type(model).__name__}."
            )
        used = in_use(model)
        used = used[np.argsort(-model.weights_[used], kind="stable")]
        proportions = getattr(model, "atom_topics_", np.eye(len(model.weights_)))[
            :, used
        ]
        tabulated = len(used) > _MAX_MAPPED and hasattr(model, "topic_correlation_")
        names = given_names(model)
        words, _ = rank_words(estimator, vocabulary, 3 if tabulated else 2, 0.6)
        labels = [
            f"{shorten(names.get(j, j))}: {', '.join(map(shorten, words[j]))}"
            for j in used
        ]
        corners = _place_topics(topics_of(model)[used])
        correlation = (
            model.topic_correlation_[np.ix_(used, used)] if tabulated else None
        )
        weights = model.mixing_measure_.weights
        return cls(proportions, weights, corners, labels, correlation).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the table, or the atoms with labels for the first twenty corners.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure.

        Returns
        -------
        MixingMeasureDisplay
            Itself.
        """
        import matplotlib.pyplot as plt

        k = min(len(self.labels), _MAX_TABULATED)
        if ax is None:
            size = (
                (7, 5.5) if self.correlation is None else (6 + 0.18 * k, 2.6 + 0.14 * k)
            )
            _, ax = plt.subplots(figsize=size, layout="constrained")
        if self.correlation is None:
            self._draw_atoms(ax, plt.get_cmap("tab10"))
        else:
            parts = self.proportions[:, :k], self.weights, self.correlation[:k, :k]
            self.scatter_ = draw_kinds(ax, *parts, self.labels)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw_atoms(self, ax: Any, palette: Any) -> None:
        outward = self.corners - self.corners.mean(axis=0)
        around = np.argsort(np.arctan2(*outward.T))
        ax.fill(*self.corners[around].T, facecolor="0.97", edgecolor="0.6", zorder=0)
        colours = palette(np.argsort(around) % 10)
        self.scatter_ = ax.scatter(
            *(self.proportions @ self.corners).T,
            s=5000 * self.weights,
            c=colours[self.proportions.argmax(axis=1)],
            alpha=0.6,
            linewidths=0,
            clip_on=False,
        )
        outward /= np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-9)
        many = len(self.corners) > 8
        for j, label in enumerate(self.labels[:_MAX_LABELS]):
            across, up = outward[j]
            sideways = many or abs(across) > 0.1
            ax.annotate(
                label,
                self.corners[j],
                14 * outward[j],
                textcoords="offset points",
                ha=("left" if across >= 0 else "right") if sideways else "center",
                va="center",
                # Many labels fan out, so that they do not run into each other.
                rotation=many
                * np.degrees(np.arctan2(up if across >= 0 else -up, abs(across))),
                rotation_mode="anchor",
                color=colours[j],
                fontsize="small",
                **AS_TEXT,
            )
        ax.margins(0.5 if many else 0.15)
        ax.set_aspect("equal", adjustable="datalim")
        ax.set_axis_off()
