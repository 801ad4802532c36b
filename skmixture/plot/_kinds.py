"""A table with a row for each topic: its correlations, and its part in common kinds."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans

from skmixture.plot._shared import AS_TEXT

_MAX_KINDS = 30


def _common_kinds(
    proportions: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Group the atoms by Hellinger distance; return the heaviest means, and weights."""
    size = min(proportions.shape[1] * 3 // 2, len(weights))
    labels = KMeans(size, n_init=3, random_state=0).fit_predict(
        np.sqrt(proportions), None, weights
    )
    masses = np.bincount(labels, weights)
    heaviest = np.argsort(-masses, kind="stable")[
        : min(_MAX_KINDS, np.count_nonzero(masses))
    ]
    members = (labels == heaviest[:, None]) * weights / masses[heaviest, None]
    return members @ proportions, masses[heaviest]


def draw_kinds(
    ax: Any,
    proportions: np.ndarray,
    weights: np.ndarray,
    correlation: np.ndarray,
    labels: list[str],
) -> Any:
    """Draw the table, and return its dots."""
    k, distances = len(correlation), squareform(1 - correlation, checks=False)
    order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    cells = np.ma.masked_where(np.eye(k, dtype=bool), correlation[np.ix_(order, order)])
    usual = -1 / (k - 1)
    reach = max(np.quantile(np.abs(cells.compressed() - usual), 0.995), 0.1)
    image = ax.imshow(
        cells, "RdBu_r", vmin=usual - reach, vmax=usual + reach, aspect="auto"
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.6, pad=0.02, label="correlation")

    kinds, masses = _common_kinds(proportions, weights)
    by_row = np.argsort(kinds[:, order].argmax(axis=1), kind="stable")
    kinds, masses, columns = (
        kinds[by_row][:, order],
        masses[by_row],
        k + 0.5 + np.arange(len(masses)),
    )
    which, rows = np.nonzero(kinds > 0.02)
    width, height = ax.get_window_extent().size * 72 / ax.figure.dpi
    cell = min(0.8 * width / (columns[-1] + 1), height / k)  # in points
    ax.hlines(range(k), k, columns[-1] + 0.5, color="0.92", linewidth=0.6, zorder=0)
    ax.vlines(columns, -0.5, k - 0.5, color="0.92", linewidth=0.6, zorder=0)
    dots = ax.scatter(
        columns[which],
        rows,
        2 * cell**2 * kinds[which, rows],
        "0.2",
        linewidths=0,
        clip_on=False,
    )

    style = {"fontsize": min(9, 0.9 * cell + 1), **AS_TEXT}
    ax.set_yticks(range(k), [labels[j] for j in order], **style)
    heads = [labels[j].split(":")[0] for j in order] + [
        f"{mass:.1%}" for mass in masses
    ]
    ax.set_xticks([*range(k), *columns], heads, rotation=90, **style)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.set(xlim=(-0.5, columns[-1] + 0.5), ylim=(k - 0.5, -0.5), frame_on=False)
    for place, title in (
        ((k - 1) / 2, "Topics that go together"),
        (columns.mean(), "Common kinds of document"),
    ):
        ax.annotate(
            title,
            (place, 0),
            (0, -6),
            ax.get_xaxis_transform(),
            "offset points",
            ha="center",
            va="top",
        )
    return dots
