"""Kinds of document that appear in a stream."""

from typing import NamedTuple

import numpy as np

from skmixture._core.agglomerate import agglomerate, merging_matrix
from skmixture._core.kmeans import cell_means, cluster
from skmixture._mixing.dirichlets import DirichletMixture

_ROWS_PER_KIND = 10
_RENEWED = 1 / 8  # of the kinds, at a time


class _Moments(NamedTuple):
    """Each kind's weight, and that times E θ and E |θ|²."""

    sizes: np.ndarray
    firsts: np.ndarray
    seconds: np.ndarray


def renew_kinds(
    prior: DirichletMixture,
    rows: np.ndarray,
    weights: np.ndarray,
    n_kinds: int,
    n_births: int,
    rate: float,
    rng: np.random.Generator,
) -> DirichletMixture:
    """Start kinds from a batch's topic counts, and merge old ones to make room.

    Each of `n_births` new topics gets one at least. `rate` is the batch's part of all
    documents.
    """
    n_old = len(prior.weights) - 1
    n_new = min(
        max(n_kinds - n_old, int(_RENEWED * n_kinds), n_births, 1),
        1 + len(rows) // _ROWS_PER_KIND,
        n_kinds - 1,
    )
    lengths = rows.sum(axis=1)
    rows = rows / lengths[:, None]
    labels = cluster(np.sqrt(rows), weights, n_new, 0.01, rng)
    # No kind starts narrower than one of its documents could show.
    squares = (rows**2).sum(axis=1)
    squares += (1 - squares) / (1 + lengths / 2)
    moments, sizes = cell_means(np.column_stack([rows, squares]), weights, labels)
    old = _merged(prior, n_kinds - len(sizes))
    alphas = np.vstack([old.alphas, _alphas(moments[:, :-1], moments[:, -1])])
    sizes = np.append(old.weights, sizes / sizes.sum() * rate / 2)
    return DirichletMixture(alphas, sizes / sizes.sum())


def _alphas(means: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Return the Dirichlets that have the given E θ and E |θ|²."""
    variances = np.maximum(squares - (means**2).sum(axis=1), 1e-12)
    return means * np.clip((1 - squares) / variances, 1e-2, 1e4)[:, None]


def _merged(prior: DirichletMixture, n_kinds: int) -> DirichletMixture:
    """Merge kinds by Ward's rule on √means, keeping their means and total variance."""
    if len(prior.weights) - 1 <= n_kinds:
        return prior
    sizes, means, precisions = prior.weights[1:], prior.means[1:], prior.precisions[1:]
    seconds = (precisions * (means**2).sum(axis=1) + 1) / (precisions + 1)
    kinds = _Moments(sizes, sizes[:, None] * means, sizes * seconds)
    sizes, firsts, seconds = agglomerate(kinds, max(n_kinds, 1), _costs, _merge, 0.05)
    alphas = _alphas(firsts / sizes[:, None], seconds / sizes)
    return DirichletMixture(
        np.vstack([prior.alphas[0], alphas]), np.append(prior.weights[0], sizes)
    )


def _costs(kinds: _Moments) -> np.ndarray:
    roots, inverses = np.sqrt(kinds.firsts / kinds.sizes[:, None]), 1 / kinds.sizes
    return (1 - roots @ roots.T) / (inverses[:, None] + inverses)


def _merge(kinds: _Moments, pairs: np.ndarray) -> _Moments:
    plan = merging_matrix(len(kinds.sizes), pairs).T
    return _Moments(*(plan @ moment for moment in kinds))
