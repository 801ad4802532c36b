"""The likeliest weights for fixed components, by constrained Newton steps.

Maximises the concave ``mean(log(likelihood @ weights))`` over the simplex. Its slope
towards component j is D[j] - 1, where D is the mean over rows of likelihood / density,
so log(max D) bounds what is left to gain. Each step solves the quadratic model under
non-negativity, which sets idle weights to exactly zero (Wang 2007, "On fast computation
of the non-parametric maximum likelihood estimate of a mixing distribution").
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls


class MixtureWeights(NamedTuple):
    """Weights that sum to 1, and a bound on the mean log-likelihood still to gain."""

    weights: np.ndarray
    gap: float
    n_iter: int
    converged: bool


def mixture_weights(
    likelihood: np.ndarray,
    row_weights: np.ndarray,
    start: np.ndarray | None = None,
    tol: float = 1e-6,
    max_iter: int = 100,
) -> MixtureWeights:
    """Maximise the weighted mean log-likelihood of the rows, to a gap of `tol` nats.

    `likelihood` is rows x components, each row on any scale. `start` must give every
    row a positive density; by default each row votes for its likeliest component.
    A step costs rows x (components in use) ** 2.
    """
    shares = row_weights / row_weights.sum()
    if not shares.all():
        likelihood, shares = likelihood[shares > 0], shares[shares > 0]
    if start is None:
        start = np.bincount(likelihood.argmax(axis=1), shares, likelihood.shape[1])
    weights, n_iter = start / start.sum(), 0
    while True:
        density = likelihood @ weights
        if not density.min() > 0:
            raise ValueError(
                f"Row {density.argmin()} has no probability under the starting "
                "weights. Give weight to a component that can generate it."
            )
        slopes = (shares / density) @ likelihood
        gap = float(np.log(max(1.0, slopes.max())))
        if gap <= tol or n_iter >= max_iter:
            return MixtureWeights(weights, gap, n_iter, gap <= tol)
        # The steepest idle components join, so that the support at most doubles.
        order = np.argsort(np.where(weights > 0, -np.inf, -slopes), kind="stable")
        active = np.sort(order[: 2 * np.count_nonzero(weights)])
        columns = likelihood if len(active) == len(weights) else likelihood[:, active]
        weights[active] = _newton_step(columns, shares, density, weights[active])
        weights, n_iter = weights / weights.sum(), n_iter + 1


def _newton_step(
    likelihood: np.ndarray, shares: np.ndarray, density: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Raise mean(log(likelihood @ z)) - sum(z) over z >= 0, from z = `weights`."""
    scaled = likelihood * (np.sqrt(shares) / density)[:, None]
    gradient = np.sqrt(shares) @ scaled - 1
    hessian = scaled.T @ scaled
    norms = np.sqrt(np.diag(hessian)) + 1e-8
    # Close components make the Hessian singular; the ridge only shortens the step.
    root = cholesky(hessian / np.outer(norms, norms) + 1e-12 * np.eye(len(norms)))
    target = root @ (weights * norms)
    target += solve_triangular(root, gradient / norms, trans="T")
    step = nnls(root, target, maxiter=50 * len(norms))[0] / norms - weights
    change = likelihood @ step / density
    # Newton steps only double a density that has fallen too far, so limit the fall.
    length = 0.95 / max(0.95, -change.min())
    while length > 1e-9 and shares @ np.log1p(length * change) < length * step.sum():
        length /= 2
    return weights + length * step
