"""Fitting a `ConditionalPrior`: a regression, then the shape of what it leaves."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit, softmax

from skmixture._rates.betas import (
    Derivatives,
    beta_binomial_terms,
    log_pq,
    mix_terms,
)
from skmixture._rates.conditional import (
    ConditionalPrior,
    design_matrix,
    mean_log_odds,
    over_rows,
    place,
    split_kinds,
)
from skmixture._rates.covariates import Smooth
from skmixture._rates.laplace import covariance_root, log_variance_prior
from skmixture._rates.newton import maximise
from skmixture._rates.prior import cell_edges, cell_masses
from skmixture._rates.regression import Located, RegressionFit, fit_regression
from skmixture._rates.select import Effort, penalty
from skmixture._rates.table import Labels, Table
from skmixture._rates.tallies import Tallies, log_totals, spread_rows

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
    totals, weights, logs = coins.totals, coins.weights, log_totals(*coins[:2])
    if not np.ptp(logs) or not np.all(unit := means * (1 - means)):
        return False
    rates, has_pairs = coins.heads / totals, totals >= 2
    noise = rates * (1 - rates) / np.maximum(totals - 1, 1)
    squares = ((rates - means) ** 2 - noise) / unit**2 - blur
    pairs = weights * has_pairs * (np.minimum(totals, totals.mean()) * unit) ** 2
    spread = max(pairs @ squares / (pairs.sum() + 1e-300), 0)
    precisions = 1 / (1 / (totals * unit) + spread + blur)
    logs = (logs - logs.mean()) / np.ptp(logs)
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
        log_odds, _, blur, _ = found.left_out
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
    shape, root, score = _fit_shape(judged, rows, False, effort)
    fitted, spread = found.fitted, found.spread
    if smooths and _has_kinds(shape):
        # With distinct kinds of row, one Beta's trend may be a change in their mix.
        level = rows._replace(log_spreads=np.full(len(rows.trends), spread[0]))
        rival = _fit_shape(judged, level, True, effort)
        if rival[2] > score:
            shape, root, score = rival
            spread = np.r_[spread[0], 0 * spread[1:]]
            fitted = fitted._replace(log_spreads=np.full(len(weights), spread[0]))
    share = judged.weights.sum() / weights.sum()
    score -= penalty(weights.sum()) * found.n_parameters * share

    typical = _typical(fitted, weights)
    marginal = over_rows(shape, typical)
    edges = cell_edges([(1.0, marginal)], n_cells)
    prior = ConditionalPrior(
        tuple(isinstance(column, Labels) for column in table.columns),
        with_trials,
        smooths,
        found.groups,
        found.location,
        found.root,
        spread,
        shape,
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
    tol = _tolerance(coins, effort)
    found = fit_regression(coins, design, widths, labels, tol, effort.max_iter)
    if effort.verbose:
        print(f"regression, {found.n_parameters:.1f} parameters: {found.n_iter} steps")
    return smooths, found


def _tolerance(coins: Tallies, effort: Effort) -> float:
    """Return the nats that a last step may promise."""
    return 20 * effort.tol * max(coins.weights.sum(), 2000)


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
    log_odds, logs, blur, trends = np.reshape(sample, (4, _N_TYPICAL, -1))
    variances = blur.mean(axis=1) + log_odds.var(axis=1)
    return Located(
        mean_log_odds(log_odds.mean(axis=1), variances),
        np.log(np.exp(logs).mean(axis=1)),
        variances,
        trends.mean(axis=1),
    )


def _has_kinds(shape: np.ndarray) -> bool:
    """Tell whether a shape varies more between its components than within them."""
    logs, offsets, narrowing = shape[0]
    weights = softmax(logs)
    return weights @ (offsets - weights @ offsets) ** 2 > weights @ np.exp(-narrowing)


def _fit_shape(
    coins: Tallies, rows: Located, sloped: bool, effort: Effort
) -> tuple[np.ndarray, np.ndarray, float]:
    """Split the heaviest Beta while that pays; add a covariance root and a score."""
    shape: np.ndarray = np.zeros((1 + sloped, 3, 1))
    cost = shape.size * penalty(coins.weights.sum())
    tol = _tolerance(coins, effort)

    def objective(point: np.ndarray) -> Derivatives:
        trial = point.reshape(len(shape), 3, -1)
        data, prior = log_likelihood(coins, rows, trial), _log_hyperprior(rows, trial)
        return data[0] + prior[0], data[1] + prior[1], data[2] + prior[2]

    value, _, hessian = objective(shape.ravel())
    score = value - _log_hyperprior(rows, shape)[0]
    for n_splits in range(1, _MAX_BETAS):
        heaviest = shape[0, 0].argmax()
        width = np.exp(-shape[0, 2, heaviest] / 2)
        halves = shape[:, :, [heaviest, heaviest]]
        halves[0] += [[-0.5, -1], [0.3 * width, -0.5 * width], [1, 0]]
        start = np.dstack([np.delete(shape, heaviest, axis=2), halves])
        # The hyperprior's own density is no evidence for or against a component.
        wanted = score + n_splits * cost + _log_hyperprior(rows, start)[0] - cost
        top = maximise(objective, start.ravel(), tol, effort.max_iter, wanted)
        split = top.point.reshape(start.shape)
        gained = top.value - _log_hyperprior(rows, split)[0] - n_splits * cost
        if gained < score:
            break
        shape, hessian, score = split, top.hessian, gained
    return shape, covariance_root(hessian), score


def log_likelihood(coins: Tallies, rows: Located, shape: np.ndarray) -> Derivatives:
    """Return the log-likelihood of a shape, and its derivatives in all entries."""
    log_weights, log_odds, spreads = place(shape, rows)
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
    # Derivatives in the slopes are the same sums, with rows weighed by their trends.
    orders, weights = range(len(shape)), np.exp(log_weights)
    values, gradients, hessians = zip(
        *(
            mix_terms(terms.copy(), weights, coins.weights * rows.trends**power)
            for power in range(2 * len(shape) - 1)
        ),
        strict=True,
    )
    hessian = np.block([[hessians[i + j] for j in orders] for i in orders])
    return values[0], np.concatenate(gradients[: len(shape)]), hessian


def _log_hyperprior(rows: Located, shape: np.ndarray) -> Derivatives:
    """Be flat in the weights, the offsets and small variances, and vague in slopes."""
    weights, k, slopes = softmax(shape[0, 0]), shape.shape[2], shape[1:].ravel()
    value, first, second = log_variance_prior(rows.log_spreads.mean() - shape[0, 2])
    precision = rows.trends.var() / 4 + 1e-6
    bends = np.concatenate([-k * weights, 0 * first, second, 0 * slopes - precision])
    hessian = np.diag(bends)
    hessian[:k, :k] += k * weights[:, None] * weights
    gradient = np.concatenate([1 - k * weights, 0 * first, -first, -precision * slopes])
    total = np.sum(np.log(weights + 1e-300) + value) - precision * slopes @ slopes / 2
    return total, gradient, hessian
