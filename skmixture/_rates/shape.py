"""Fitting a `ConditionalPrior`: a regression, then the shape of what it leaves."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit

from skmixture._rates.betas import (
    Betas,
    Derivatives,
    beta_binomial_terms,
    climb,
    log_pq,
    mix_terms,
)
from skmixture._rates.conditional import (
    ConditionalPrior,
    design_matrix,
    over_rows,
    place,
    split_kinds,
)
from skmixture._rates.covariates import Smooth
from skmixture._rates.laplace import covariance_root, log_variance_prior
from skmixture._rates.prior import cell_edges, cell_masses
from skmixture._rates.regression import Located, RegressionFit, fit_regression
from skmixture._rates.select import Effort, penalty
from skmixture._rates.table import Labels, Table
from skmixture._rates.tallies import Tallies, spread_rows

_MAX_BETAS = 4
_SHAPE_ROWS = 2000
_N_TYPICAL = 128
# How often rows that do not depend on their trials are sent on to a regression.
_FALSE_ALARMS = 1e-3


class ConditionalFit(NamedTuple):
    """A prior, with its penalised log-likelihood of `judged`, some of the coins."""

    prior: ConditionalPrior
    judged: Tallies
    score: float
    n_iter: int
    converged: bool


def follows_trials(
    coins: Tallies, means: np.ndarray | float, blur: np.ndarray | float = 0.0
) -> bool:
    """Test whether the rates' mean or variance, around `means`, varies with log trials.

    Both are estimated without bias whatever the prior's shape, and the errors of their
    linear and quadratic trends are sandwich ones. `blur` is the variance of the
    log-odds of `means`.
    """
    totals, weights = coins.totals, coins.weights
    if totals.min() == totals.max() or not np.all(unit := means * (1 - means)):
        return False
    rates, has_pairs = coins.heads / totals, totals >= 2
    noise = rates * (1 - rates) / np.maximum(totals - 1, 1)
    squares = ((rates - means) ** 2 - noise) / unit**2 - blur
    pairs = weights * has_pairs * (np.minimum(totals, totals.mean()) * unit) ** 2
    spread = max(pairs @ squares / (pairs.sum() + 1e-300), 0)
    precisions = 1 / (1 / (totals * unit) + spread + blur)
    logs = np.log(totals)
    logs = (logs - logs.mean()) / (np.ptp(logs) or 1)
    for values, shares in (
        ((rates - means) / unit, precisions),
        (squares, has_pairs * precisions**2),
    ):
        if not (total := weights @ shares):
            continue
        columns = np.array([values, logs, logs**2])
        columns -= (columns @ (weights * shares))[:, None] / total
        scores = columns[1:] * (columns[0] * shares)
        trend, covariance = scores @ weights, (scores * weights) @ scores.T
        statistic = trend @ np.linalg.lstsq(covariance, trend, rcond=1e-9)[0]
        if statistic > chdtri(2, _FALSE_ALARMS):
            return True
    return False


def fit_conditional(
    table: Table, weights: np.ndarray, by_trials: bool, n_cells: int, effort: Effort
) -> ConditionalFit:
    """Fit rows in canonical order; beside covariates, trials must prove to matter."""
    coins = Tallies(table.heads, table.tails, weights)
    with_trials = by_trials and not table.columns
    smooths, found = _regress(table, coins, with_trials, effort)
    if by_trials and table.columns:
        log_odds, _, blur = found.left_out
        with_trials = follows_trials(coins, expit(log_odds), blur)
        if with_trials:
            smooths, found = _regress(table, coins, True, effort)

    rows, judged = found.left_out, coins
    if len(weights) > (size := max(_SHAPE_ROWS, len(weights) // 50)):
        chosen = spread_rows(weights, size, _residuals(coins, rows))
        rows, judged = (
            rows.take(chosen),
            coins.take(chosen)._replace(weights=np.ones(size)),
        )
    shape, root, score = _fit_shape(judged, rows, effort)
    share = judged.weights.sum() / weights.sum()
    score -= penalty(weights.sum()) * found.n_parameters * share

    typical = _typical(found.left_out, weights)
    marginal = over_rows(shape, typical)
    edges = cell_edges([(1.0, marginal)], n_cells)
    prior = ConditionalPrior(
        tuple(isinstance(column, Labels) for column in table.columns),
        with_trials,
        smooths,
        found.groups,
        found.location,
        found.root,
        found.spread,
        np.array(shape),
        root,
        np.array(typical),
        np.array([edges[:-1], edges[1:], cell_masses([marginal], edges)[0]]),
        float(weights.sum()),
    )
    return ConditionalFit(prior, judged, score, found.n_iter, found.converged)


def _regress(
    table: Table, coins: Tallies, by_trials: bool, effort: Effort
) -> tuple[tuple[Smooth, ...], RegressionFit]:
    numbers, labels = split_kinds(table, by_trials)
    smooths = tuple(Smooth.of(values, coins.weights) for values in numbers)
    design = design_matrix(smooths, numbers, len(coins.weights))
    widths = [len(smooth.means) for smooth in smooths]
    # A scoring step promises twice its gain, and is taken before the fit ends.
    tol = effort.tol * 20 * max(coins.weights.sum(), 1000)
    found = fit_regression(coins, design, widths, labels, tol, effort.max_iter)
    if effort.verbose:
        print(f"regression, {found.n_parameters:.1f} parameters: {found.n_iter} steps")
    return smooths, found


def _residuals(coins: Tallies, rows: Located) -> np.ndarray:
    """Return the rows' errors in angle, over their standard deviations."""
    spreads = (np.exp(rows.log_spreads) + rows.variances) * np.exp(
        log_pq(rows.log_odds)
    )
    expected = np.arctan(np.exp(rows.log_odds / 2))
    return (coins.angles - expected) / np.sqrt(coins.widths**2 + spreads / 4)


def _typical(rows: Located, weights: np.ndarray) -> Located:
    """Return equal slices of the rows by log-odds, each as one with their scatter."""
    size = 16 * _N_TYPICAL
    sample = rows.take(spread_rows(weights, size, rows.log_odds))
    log_odds, logs, blur = np.reshape(sample, (3, _N_TYPICAL, -1))
    return Located(
        log_odds.mean(axis=1),
        np.log(np.exp(logs).mean(axis=1)),
        blur.mean(axis=1) + log_odds.var(axis=1),
    )


def _fit_shape(
    coins: Tallies, rows: Located, effort: Effort
) -> tuple[Betas, np.ndarray, float]:
    """Split the heaviest Beta while that pays; add a covariance root and a score."""
    objective = partial(log_posterior, coins, rows)
    cost = 3 * penalty(coins.weights.sum())
    shape = Betas(*np.zeros((3, 1)))
    score, _, hessian = objective(shape)
    root = np.eye(3)[:, 1:] @ covariance_root(hessian[1:, 1:])
    for _ in range(1, _MAX_BETAS):
        fields = np.array(shape)
        heaviest = shape.log_weights.argmax()
        width = np.exp(-shape.log_sizes[heaviest] / 2)
        halves = fields[:, [heaviest]] + [
            [-0.5, -1],
            [0.3 * width, -0.5 * width],
            [1, 0],
        ]
        start = Betas(*np.hstack([np.delete(fields, heaviest, axis=1), halves]))
        # The hyperprior's own density is no evidence for or against a component.
        needed = score + cost + _log_hyperprior(start, rows)[0]
        split, top, free = climb(
            objective, start, 0.1, effort.max_iter, needed=needed - cost
        )
        gained = top.value - _log_hyperprior(split, rows)[0]
        if gained < score - _log_hyperprior(shape, rows)[0] + cost:
            break
        shape, root, score = split, free.T @ covariance_root(top.hessian), top.value
    return shape, root, score - _log_hyperprior(shape, rows)[0]


def log_posterior(coins: Tallies, rows: Located, shape: Betas) -> Derivatives:
    """Return the log-posterior of a shape, and its derivatives in the 3k fields."""
    log_odds, spreads = place(shape, rows)
    logs = log_pq(log_odds)
    terms = beta_binomial_terms(*coins[:2], log_odds, -np.log(spreads) - logs)
    _, x, y, xx, xy, yy = terms
    # The chain rule, from each row's log-odds and log size to the shape's fields.
    unit, own = np.exp(rows.log_spreads / 2), 1 - rows.variances / spreads
    slope, bend = np.tanh(log_odds / 2), 2 * np.exp(logs)
    terms[1:] = (
        unit * (x + slope * y),
        own * y,
        unit**2 * (xx + slope * (2 * xy + slope * yy) + bend * y),
        unit * own * (xy + slope * yy),
        own * (own * yy - (1 - own) * y),
    )
    data = mix_terms(terms, shape.weights, coins.weights)
    prior = _log_hyperprior(shape, rows)
    return data[0] + prior[0], data[1] + prior[1], data[2] + prior[2]


def _log_hyperprior(shape: Betas, rows: Located) -> Derivatives:
    """Be flat in the weights, the offsets and small variances."""
    weights, k = shape.weights, len(shape.weights)
    value, first, second = log_variance_prior(rows.log_spreads.mean() - shape.log_sizes)
    hessian = np.diag(np.r_[-k * weights, np.zeros(k), second])
    hessian[:k, :k] += k * weights[:, None] * weights
    gradient = np.r_[1 - k * weights, np.zeros(k), -first]
    return np.sum(np.log(weights + 1e-300) + value), gradient, hessian
