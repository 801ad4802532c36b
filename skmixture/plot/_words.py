"""The top words of each topic."""

from typing import Any, Self

import numpy as np

from skmixture._inspect.reading import (
    given_names,
    in_use,
    split_pipeline,
    topic_weights,
)
from skmixture._inspect.words import rank_words
from skmixture.plot._shared import AS_TEXT, heaviest, panels, shorten


class TopWordsDisplay:
    """Bar charts of the top words, one for each topic.

    Parameters
    ----------
    words : ndarray of shape (n_topics, n_words)
        The words, best first.
    probabilities : ndarray of shape (n_topics, n_words)
        Their probabilities in the topic.
    titles : list of str
        One for each topic.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
        One for each topic.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator
    >>> from skmixture.datasets import make_blocks
    >>> from skmixture.plot import TopWordsDisplay
    >>> model = SnapshotMixtureEstimator(3).fit(make_blocks()[0])
    >>> len(TopWordsDisplay.from_estimator(model).axes_)
    3
    """

    def __init__(
        self, words: np.ndarray, probabilities: np.ndarray, titles: list[str]
    ) -> None:
        self.words = words
        self.probabilities = probabilities
        self.titles = titles

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        vocabulary: Any = None,
        *,
        n_words: int = 10,
        relevance: float = 1.0,
        max_topics: int = 30,
        ax: Any = None,
    ) -> Self:
        """Draw the top words of a fitted model.

        Parameters
        ----------
        estimator : estimator or Pipeline
            A fitted model with `components_`, or a pipeline that ends in one.
        vocabulary, n_words, relevance
            As in `skmixture.top_words`.
        max_topics : int, default=30
            The most topics to draw; the heaviest are chosen.
        ax : array-like of matplotlib Axes, default=None
            One for each topic drawn; by default, a new grid.

        Returns
        -------
        TopWordsDisplay
            The display, drawn.
        """
        words, probabilities = rank_words(estimator, vocabulary, n_words, relevance)
        _, model = split_pipeline(estimator)
        weights, names = topic_weights(model), given_names(model)
        shown = in_use(model)[heaviest(model, max_topics)]
        titles = [
            f"{shorten(names.get(j, f'Topic {j}'))} ({weights[j]:.1%})" for j in shown
        ]
        return cls(words[shown], probabilities[shown], titles).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : array-like of matplotlib Axes, default=None
            One for each topic; by default, a new grid.

        Returns
        -------
        TopWordsDisplay
            Itself.
        """
        n_topics, n_words = self.words.shape
        self.axes_ = panels(ax, n_topics, 0.7 + 0.2 * n_words)
        self.figure_ = self.axes_[0].figure
        for axes, words, probabilities, title in zip(
            self.axes_, self.words, self.probabilities, self.titles, strict=True
        ):
            axes.barh(range(n_words), probabilities)
            axes.set_yticks(
                range(n_words), [shorten(word) for word in words], **AS_TEXT
            )
            axes.set_ylim(n_words - 0.4, -0.6)
            axes.set_title(title, fontsize="medium", **AS_TEXT)
            axes.locator_params(axis="x", nbins=3)
            axes.spines[["top", "right"]].set_visible(False)
        return self
