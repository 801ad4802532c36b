"""Each document's topic proportions, stacked and arranged by group."""

from typing import Any, Self

import numpy as np

from skmixture._data.rows import row_sums
from skmixture._inspect.covariates import read_levels
from skmixture._inspect.reading import proportions_of, read_input
from skmixture._inspect.words import topic_names
from skmixture.plot._shared import AS_TEXT, heaviest, shorten

_MAX_BARS = 2000  # about one for each pixel
_MAX_GROUPS = 200
_WIDTH = 0.94  # of a group, leaving a gap before the next


def _arrange(proportions: np.ndarray, count: int) -> np.ndarray:
    """Order rows by main topic and then by its proportion, and keep `count` evenly."""
    order = np.lexsort((-proportions.max(axis=1), proportions.argmax(axis=1)))
    count = min(count, len(order))
    return proportions[
        order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
    ]


class StructureDisplay:
    """A structure plot: a thin bar for each document, divided among its topics.

    Groups get equal widths. Within one, documents go by their main topic, and a
    large group is shown by an even sample. The proportions are those of
    `transform`, so for the size of a difference use `skmixture.topic_effects`.

    Parameters
    ----------
    proportions : list of ndarray of shape (n_documents, n_topics)
        For each group, its documents in the order in which to draw them. What a row
        lacks of 1 is drawn in grey, as other topics.
    groups : list of str
        One for each group.
    labels : list of str
        One for each topic.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_blocks
    >>> from skmixture.plot import StructureDisplay
    >>> X, _ = make_blocks(300)
    >>> model = SnapshotMixtureEstimator(3).fit(X)
    >>> StructureDisplay.from_estimator(model, X, ["old"] * 100 + ["new"] * 200).groups
    ['new (200)', 'old (100)']
    """

    def __init__(
        self, proportions: list[np.ndarray], groups: list[str], labels: list[str]
    ) -> None:
        self.proportions = proportions
        self.groups = groups
        self.labels = labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        groups: Any = None,
        *,
        vocabulary: Any = None,
        max_topics: int = 18,
        ax: Any = None,
    ) -> Self:
        """Draw the proportions that a fitted model gives to documents.

        Parameters
        ----------
        estimator : estimator or Pipeline
            A fitted topic or cluster model, or a pipeline that ends in one.
        X : array-like or sparse matrix
            Documents, as `estimator.transform` takes them. Empty ones are left out.
        groups : array-like of shape (n_samples,), default=None
            A label for each document, of at most 200 different ones.
        vocabulary : array-like or dict, default=None
            As in `skmixture.top_words`.
        max_topics : int, default=18
            The most topics to colour; the heaviest are chosen. Colours repeat
            after 18.
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure.

        Returns
        -------
        StructureDisplay
            The display, drawn.
        """
        model, _, counts = read_input(estimator, X)
        n_rows, filled = counts.shape[0], row_sums(counts) > 0
        groups = ["documents"] * n_rows if groups is None else groups
        levels, codes = read_levels(groups, "groups", n_rows)
        if len(levels) > _MAX_GROUPS:
            raise ValueError(
                f"groups has {len(levels)} different labels, and at most {_MAX_GROUPS} "
                "can be drawn. Put numbers or dates into bins first."
            )
        if not filled.any():
            raise ValueError("No row of X has a word, so there is nothing to draw.")
        shown, codes = heaviest(model, max_topics), codes[filled]
        proportions = proportions_of(model, counts[filled])[:, shown]
        present, sizes = np.unique(codes, return_counts=True)
        return cls(
            [
                _arrange(proportions[codes == j], _MAX_BARS // len(present))
                for j in present
            ],
            [
                f"{shorten(levels[j])} ({n:,})"
                for j, n in zip(present, sizes, strict=True)
            ],
            np.array(topic_names(estimator, vocabulary))[shown].tolist(),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the bars, and a legend of the topics.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure.

        Returns
        -------
        StructureDisplay
            Itself.
        """
        import matplotlib.pyplot as plt

        if ax is None:
            _, ax = plt.subplots(figsize=(11, 4.5), layout="constrained")
        # The strong colours and then the pale ones, less the greys.
        palette = plt.get_cmap("tab20")(np.r_[0:14:2, 16:20:2, 1:14:2, 17:20:2])
        labels = [shorten(label, 40) for label in self.labels]
        colours = [palette[j % len(palette)] for j in range(len(labels))]
        if any((rows.sum(axis=1) < 1 - 1e-6).any() for rows in self.proportions):
            labels, colours = [*labels, "other topics"], [*colours, "0.85"]
        for place, rows in enumerate(self.proportions):
            edges = place + _WIDTH * np.linspace(-0.5, 0.5, len(rows) + 1)
            layers = np.column_stack([rows, 1 - rows.sum(axis=1)]).T[: len(labels)]
            layers = np.pad(layers, [(0, 0), (0, 1)], "edge")
            areas = ax.stackplot(edges, layers, colors=colours, step="post", lw=0)
        legend = ax.legend(
            areas[::-1],
            labels[::-1],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize="small",
        )
        for text in legend.get_texts():
            text.set(**AS_TEXT)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        slant = slant if sum(map(len, self.groups)) > 70 else {}
        ax.set_xticks(range(len(self.groups)), self.groups, **slant, **AS_TEXT)
        ax.set(xlim=(-0.5, len(self.groups) - 0.5), ylim=(0, 1), ylabel="proportion")
        ax.spines[["top", "right", "bottom"]].set_visible(False)
        self.ax_, self.figure_ = ax, ax.figure
        return self
