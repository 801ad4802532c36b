"""Least squares for many responses, with errors that hold for few clusters.

The variances are the bias-reduced sandwich (CR2), and the degrees of freedom are
Satterthwaite's, both from Bell and McCaffrey (2002), "Bias reduction in standard
errors for linear regression with multi-stage samples".
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

_ROUNDING = 1e-8


class Regression:
    """A weighted fit of rows x responses, whose clusters of rows are independent.

    `terms` names the columns of the design, and `clusters` numbers each row's cluster
    from 0. A cluster may stand for several independent `repeats` of itself, which
    share its weight.
    """

    def __init__(
        self,
        design: np.ndarray,
        terms: list[str],
        responses: np.ndarray,
        weights: np.ndarray,
        clusters: np.ndarray,
        repeats: np.ndarray,
    ) -> None:
        n_rows, n_terms = design.shape
        if n_rows < n_terms:
            raise ValueError(
                f"There are {n_terms} terms, but only {n_rows} distinct rows."
            )
        roots = np.sqrt(weights)[:, None]
        self.basis, self.triangle = np.linalg.qr(design * roots)
        lengths = np.linalg.norm(self.triangle, axis=0)
        if (idle := np.abs(self.triangle.diagonal()) <= 1e-10 * lengths).any():
            raise ValueError(
                f"The term {terms[idle.argmax()]!r} is a combination of the intercept "
                "and the terms before it, so its effect cannot be told from theirs. "
                "Leave it out: a OneHotEncoder needs drop='first', and a "
                "SplineTransformer include_bias=False."
            )
        scores = self.basis.T @ (responses * roots)
        self.coefficients = solve_triangular(self.triangle, scores)
        self.repeats, one = repeats, repeats[clusters, None] ** -0.5
        self.residuals = (responses * roots - self.basis @ scores) * one
        self.basis *= one
        self.members = sparse.csr_array(
            (np.ones(n_rows), (clusters, np.arange(n_rows)))
        )
        self.adjusted = _undo_leverage(self.basis, self.members)

    def variances(self, contrast: np.ndarray) -> tuple[np.ndarray, float]:
        """Return a contrast's variance for each response, and its degrees of freedom.

        They are NaN if some part of the contrast rests on one cluster alone.
        """
        direction = solve_triangular(self.triangle, contrast, trans="T")
        loadings = self.adjusted @ direction
        summing = self.members * loadings
        own, fitted = summing @ loadings, summing @ self.basis
        explained = (fitted**2).sum(axis=1)
        mean = self.repeats @ (own - explained)  # of the variance, for equal errors
        if mean < (1 - 1e-4) * direction @ direction:
            return np.full(self.residuals.shape[1], np.nan), np.nan
        spread = self.repeats @ (own * (own - 2 * explained))
        spread += ((fitted.T * self.repeats @ fitted) ** 2).sum()
        return self.repeats @ (summing @ self.residuals) ** 2, mean**2 / spread


def _inverse_root(leverages: np.ndarray) -> np.ndarray:
    free = 1 - leverages
    return (free > _ROUNDING) / np.sqrt(np.maximum(free, _ROUNDING))


def _undo_leverage(basis: np.ndarray, members: sparse.csr_array) -> np.ndarray:
    """Multiply each cluster's rows Q of an orthonormal basis by (I - QQᵀ)^(-1/2)."""
    adjusted, sizes = np.empty_like(basis), np.diff(members.indptr)
    for size in np.unique(sizes):
        rows = members.indices[
            members.indptr[:-1][sizes == size, None] + np.arange(size)
        ]
        left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
        adjusted[rows] = left * (values * _inverse_root(values**2))[:, None] @ right
    return adjusted
