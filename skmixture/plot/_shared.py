"""What the pictures of topics share."""

from typing import Any

import numpy as np

from skmixture._data.validate import check_number
from skmixture._inspect.reading import in_use, topic_weights

AS_TEXT = {"parse_math": False, "usetex": False}  # a user's "$" is not mathematics


def shorten(word: object, length: int = 24) -> str:
    """Cut a word down to the length of a label."""
    text = str(word)
    return text if len(text) <= length else text[: length - 1] + "…"


def heaviest(model: Any, max_topics: int) -> np.ndarray:
    """Choose the topics to draw, as rising positions among those in use."""
    check_number(max_topics, "max_topics", 1, whole=True)
    weights = topic_weights(model)[in_use(model)]
    return np.sort(np.argsort(-weights, kind="stable")[:max_topics])


def panels(ax: Any, count: int, height: float, margin: float = 0) -> np.ndarray:
    """Return `count` of the caller's axes, or of a new grid with rows of a height."""
    if ax is None:
        import matplotlib.pyplot as plt

        rows = -(-count // 5)
        columns = -(-count // rows)
        size = (margin + 2.6 * columns, height * rows)
        figure = plt.figure(figsize=size, layout="constrained")
        ax = [figure.add_subplot(rows, columns, j + 1) for j in range(count)]
    axes = np.ravel(ax)[:count]
    if len(axes) < count:
        raise ValueError(f"{count} panels need as many axes, got {len(axes)}.")
    return axes
