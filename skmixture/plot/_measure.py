"""The learned mixing measure, on a triangle or a map."""

from typing import Any, Self

import numpy as np

from skmixture._inspect.words import rank_words, split_pipeline, topics_of
from skmixture.plot._words import AS_TEXT, shorten

_TRIANGLE = np.array([[0.5, 0.75**0.5], [0.0, 0.0], [1.0, 0.0]])
_MAX_LABELS = 20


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
    """The atoms of a mixing measure, each at the mean of its topics' corners.

    With three topics this is the simplex itself. With more it is a map, on which
    different mixes can share a spot. An atom's area is its weight, and its colour
    is its main topic. Atoms beyond the topics' simplex are drawn on its edge.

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

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
        The atoms.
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
    ) -> None:
        self.proportions = proportions
        self.weights = weights
        self.corners = corners
        self.labels = labels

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
        if not hasattr(model, "word_counts_"):
            raise TypeError(
                "MixingMeasureDisplay draws a SnapshotMixtureEstimator or a "
                f"KSpikeMixtureEstimator, not {type(model).__name__}."
            )
        used = np.argsort(-model.weights_, kind="stable")[: model.n_components_]
        proportions = getattr(model, "atom_topics_", np.eye(len(model.weights_)))[
            :, used
        ]
        words, _ = rank_words(estimator, vocabulary, 2, 0.6)
        labels = [f"{j}: {', '.join(map(shorten, words[j]))}" for j in used]
        corners = _place_topics(topics_of(model)[used])
        return cls(proportions, model.mixing_measure_.weights, corners, labels).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the atoms, and label the first twenty topics.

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

        if ax is None:
            _, ax = plt.subplots(figsize=(7, 5.5), layout="constrained")
        outward = self.corners - self.corners.mean(axis=0)
        around = np.argsort(np.arctan2(*outward.T))
        ax.fill(*self.corners[around].T, facecolor="0.97", edgecolor="0.6", zorder=0)
        colours = plt.get_cmap("tab10")(np.argsort(around) % 10)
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
        self.ax_, self.figure_ = ax, ax.figure
        return self
