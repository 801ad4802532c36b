"""Beta-binomial regression with smooth terms and random effects.

Row i's rate is Beta, with mean log-odds x_i . beta + (its groups' effects), and with
log(c_i) = x_i . gamma for c = 1 / (size p (1 - p)), about the variance of its log-odds.
Fisher scoring finds the coefficients and effects, while their prior variances maximise
Laplace's approximation of the evidence (Schall 1991; Wood and Fasiolo 2017).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from skmixture._rates.betas import beta_binomial_terms, log_pq
from skmixture._rates.covariates import Groups
from skmixture._rates.laplace import log_variance_prior
from skmixture._rates.table import Labels
from skmixture._rates.tallies import Tallies

# The prior variances of the intercepts, and of a slope for each standard deviation.
_FLAT, _SLOPE = 1e4, 2.5**2
_LONGEST_STEP = 2.0
_RUN = 16384


class Located(NamedTuple):
    """Priors of rows: mean log-odds, log(c), and the variance of the first's error.

    `trends` is the part of the log-odds that is due to the smooth terms.
    """

    log_odds: np.ndarray
    log_spreads: np.ndarray
    variances: np.ndarray
    trends: np.ndarray

    def take(self, rows: np.ndarray) -> "Located":
        return Located(*(field[rows] for field in self))


class RegressionFit(NamedTuple):
    """Coefficients, with the root of the covariance of `location`.

    `fitted` has each row's prior, `left_out` that which the other rows would give it.
    `n_parameters` is the effective number of coefficients beyond the intercepts.
    """

    location: np.ndarray
    root: np.ndarray
    spread: np.ndarray
    groups: tuple[Groups, ...]
    fitted: Located
    left_out: Located
    n_parameters: float
    n_iter: int
    converged: bool


def log_spreads(design: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return log(c), short of where a Beta is a spike or two to every digit."""
    return np.clip(design @ spread, -40, 6)


def fit_regression(
    coins: Tallies,
    design: np.ndarray,
    widths: Sequence[int],
    labels: Sequence[Labels],
    tol: float,
    max_iter: int,
) -> RegressionFit:
    """Fit a design of an intercept, then smooths of these `widths`, each line first."""
    lines = 1 + np.cumsum([0, *widths])[:-1]
    terms = np.searchsorted(
        np.union1d(lines, lines + 1), np.arange(design.shape[1]), "right"
    )
    is_bend = ~np.isin(np.arange(len(terms)), [0, *lines])
    variances = np.r_[_FLAT, np.where(is_bend, 0.01, _SLOPE)[1:]]
    spread_variances = np.r_[_FLAT, np.where(is_bend, 0.01, 0.1)[1:]]
    # Few trials cannot tell a small spread from none, and would let it sink freely.
    most_by_spread = np.where(is_bend, 0.1, 1.0)
    system = _Effects(design, labels)
    log_variances = np.full(len(labels), -1.0)
    point, spread = np.zeros(system.size), np.zeros(len(terms))
    heads, tails, weights = coins
    capped = coins.capped(np.median(coins.totals))
    point[0] = np.log((weights @ capped.heads + 0.5) / (weights @ capped.tails + 0.5))
    spread[0] = -2.0
    paces = [_Pace() for _ in range(3)]

    for n_iter in range(1, max(max_iter, 1) + 1):  # noqa: B007
        log_odds, logs = system.apply(point), log_spreads(design, spread)
        log_sizes = -logs - log_pq(log_odds)
        by_odds, by_size = beta_binomial_terms(
            heads, tails, log_odds[None], log_sizes[None]
        )[1:3, 0]
        scores = by_odds + by_size * np.tanh(log_odds / 2)
        sizes = np.exp(log_sizes)
        reliability = np.maximum(coins.totals - 1, 0) / (sizes + coins.totals)
        information = coins.totals * np.exp(log_pq(log_odds))
        information *= (sizes + 1) / (sizes + coins.totals)

        priors = np.r_[variances, np.repeat(np.exp(log_variances), system.n_levels)]
        gradient = system.gather(weights * scores) - point / priors
        solved = system.solve(weights * information, 1 / priors, gradient)
        leverage = np.minimum(solved.row_variances * information, 1)
        gain = paces[0].gain * solved.step @ gradient
        point = point + paces[0].limit(solved.step, system.apply(solved.step))

        # Fitted means take up a part of the spread, which the leverage restores.
        by_spread = leverage * reliability * expit(log_sizes) / 2 - by_size
        by_spread *= logs == design @ spread
        gradient = (weights * by_spread) @ design - spread / spread_variances
        curvature = _gram(design, weights * (reliability * (1 - leverage)) ** 2 / 2)
        curvature += np.diag(1 / spread_variances)
        gradient[0] += log_variance_prior(spread[0])[1]
        curvature[0, 0] += 1
        covariance = np.linalg.inv(curvature)
        step = covariance @ gradient
        gain += paces[1].gain * step @ gradient
        spread = spread + paces[1].limit(step, design @ step)

        used = 1 - solved.variances / priors
        used_by_spread = 1 - np.diag(covariance) / spread_variances
        updated = _term_variances(terms, point[: len(terms)], used[: len(terms)])
        variances = np.where(is_bend, updated, variances)
        updated = _term_variances(terms, spread, used_by_spread)
        spread_variances[1:] = np.minimum(updated, most_by_spread)[1:]
        levels = slice(len(terms), None)
        gradient = system.by_column((point**2 / priors - used)[levels]) / 2
        gradient += log_variance_prior(log_variances)[1]
        step = gradient / (system.by_column(used[levels] ** 2) / 2 + 1)
        gain += paces[2].gain * step @ gradient
        log_variances = log_variances + paces[2].limit(step, step)
        if gain < tol:
            break

    # Without a row's own pull, its prior is at most as vague as for unseen groups.
    most = solved.row_variances + np.exp(log_variances).sum()
    cavity = np.minimum(solved.row_variances / (1 - leverage + 1e-12), most)
    trends = design[:, 1:] @ point[1 : len(terms)]
    return RegressionFit(
        point[: len(terms)],
        solved.root,
        spread,
        system.groups(point, solved, np.exp(log_variances)),
        Located(log_odds, logs, system.indicators @ (1 / solved.diagonal), trends),
        Located(log_odds - cavity * scores, logs, cavity, trends),
        used[1 : len(terms)].sum() + used_by_spread[1:].sum(),
        n_iter,
        gain < tol,
    )


def _term_variances(
    terms: np.ndarray, coefficients: np.ndarray, used: np.ndarray
) -> np.ndarray:
    """Divide each term's sum of squares by the degrees of freedom that it uses."""
    squares, freedom = np.bincount(terms, coefficients**2), np.bincount(terms, used)
    return np.clip(squares / np.maximum(freedom, 1e-12), 1e-10, _SLOPE)[terms]


def _gram(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.zeros((design.shape[1],) * 2)
    for first in range(0, len(design), _RUN):
        part = design[first : first + _RUN]
        total += (part.T * weights[first : first + _RUN]) @ part
    return total


class _Pace:
    """Shortens steps that are long or undo the last, as Fisher scoring's may be."""

    def __init__(self) -> None:
        self.gain, self.most, self.last = 1.0, 1.0, np.zeros(1)

    def limit(self, step: np.ndarray, change: np.ndarray) -> np.ndarray:
        undoes = np.sum(change * self.last) < -0.5 * np.sum(self.last**2)
        self.most *= 0.9 if undoes else 1
        self.gain = self.gain / 2 if undoes else min(self.most, 1.25 * self.gain)
        self.last = change
        return step * self.gain / max(1, np.abs(change).max(initial=0) / _LONGEST_STEP)


class _Solved(NamedTuple):
    step: np.ndarray
    root: np.ndarray
    loadings: np.ndarray
    diagonal: np.ndarray
    variances: np.ndarray
    row_variances: np.ndarray


class _Effects:
    """The linear map from coefficients, then each column's effects, to rows.

    The column with the most groups is eliminated exactly. With further columns, that
    solution preconditions conjugate gradients, so time stays linear in the rows.
    """

    def __init__(self, design: np.ndarray, labels: Sequence[Labels]) -> None:
        self.design, self.labels, (n_rows, self.n_dense) = design, labels, design.shape
        self.n_levels = [len(column.names) for column in labels]
        self.owners = np.repeat(np.arange(len(labels)), self.n_levels)
        self.size = self.n_dense + len(self.owners)
        starts = np.cumsum([0, *self.n_levels])
        codes = np.array(
            [c.codes + s for c, s in zip(labels, starts, strict=False)], int
        )
        self.indicators = sparse.csr_array(
            (np.ones(codes.size), codes.T.ravel(), np.arange(n_rows + 1) * len(labels)),
            shape=(n_rows, len(self.owners)),
        )
        self.is_main = self.owners == np.argmax([*self.n_levels, 0])

    def apply(self, point: np.ndarray) -> np.ndarray:
        dense, effects = np.split(point, [self.n_dense])
        return self.design @ dense + self.indicators @ effects

    def gather(self, values: np.ndarray) -> np.ndarray:
        return np.r_[values @ self.design, values @ self.indicators]

    def by_column(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, values, len(self.labels))

    def solve(
        self, weights: np.ndarray, precisions: np.ndarray, gradient: np.ndarray
    ) -> _Solved:
        design, indicators, p = self.design, self.indicators, self.n_dense
        weighted = indicators.copy()
        weighted.data *= np.repeat(weights, len(self.labels))
        diagonal = weights @ indicators + precisions[p:]
        loadings = (weighted.T @ design) * (self.is_main / diagonal)[:, None]
        schur = _gram(design, weights) - _gram(loadings, diagonal)
        values, axes = np.linalg.eigh(schur + np.diag(precisions[:p]))
        root = axes / np.sqrt(np.maximum(values, 1 / _FLAT))

        def precondition(side: np.ndarray) -> np.ndarray:
            dense = root @ (root.T @ (side[:p] - side[p:] @ loadings))
            return np.r_[dense, side[p:] / diagonal - loadings @ dense]

        def multiply(point: np.ndarray) -> np.ndarray:
            return self.gather(weights * self.apply(point)) + precisions * point

        step, remaining = precondition(gradient), diagonal.copy()
        if len(self.labels) > 1:
            shape = self.size, self.size
            system, inverse = (
                LinearOperator(shape, f) for f in (multiply, precondition)
            )
            step = cg(system, gradient, rtol=1e-4, maxiter=100, M=inverse)[0]
            # A group learns nothing from rows whose main group could explain them.
            crossed = indicators[:, ~self.is_main].T @ weighted[:, self.is_main]
            remaining[~self.is_main] -= crossed.power(2) @ (1 / diagonal[self.is_main])

        row_variances = indicators @ (1 / diagonal)
        whitened = loadings @ root
        for first in range(0, len(design), _RUN):
            run = slice(first, first + _RUN)
            errors = design[run] @ root
            if len(self.labels):
                errors -= indicators[run] @ whitened
            row_variances[run] += np.einsum("ij,ij->i", errors, errors)
        of_effects = 1 / remaining + np.sum(whitened**2, axis=1)
        variances = np.r_[np.sum(root**2, axis=1), of_effects]
        return _Solved(step, root, loadings, diagonal, variances, row_variances)

    def groups(
        self, point: np.ndarray, solved: _Solved, variances: np.ndarray
    ) -> tuple[Groups, ...]:
        fields = point[self.n_dense :], 1 / solved.diagonal, solved.loadings
        return tuple(
            Groups(column.names, *(x[self.owners == j] for x in fields), variances[j])  # type: ignore[call-arg]
            for j, column in enumerate(self.labels)
        )
