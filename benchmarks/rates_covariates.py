"""CoinMixtureEstimator with trials, groups, covariates and exposures, beside its peers.

Run as ``python -m benchmarks.rates_covariates DATA_FOLDER [TABLE ...]``. The folder
holds binom_lahman.csv and binom_upworthy.csv. lme4 runs if Rscript can load it.
"""

import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from sklearn.preprocessing import SplineTransformer

from benchmarks._report import report, timed
from benchmarks._rscript import run_r
from skmixture import CoinMixtureEstimator

Rates = partial(CoinMixtureEstimator, input="trials")
COUNTS = ["successes", "trials"]


def halve(table, rng):
    """Split each row's trials at random; drop rows that leave a half empty."""
    table = table[table.trials >= 2]
    trials = table.trials.to_numpy() // 2
    hits = rng.hypergeometric(table.successes, table.trials - table.successes, trials)
    rest = table.assign(successes=table.successes - hits, trials=table.trials - trials)
    return table.assign(successes=hits, trials=trials), rest


def errors(rates, later):
    """Return the squared error less the later half's noise: by row, and by trial."""
    observed, trials = (
        (later.successes / later.trials).to_numpy(),
        later.trials.to_numpy(),
    )
    noise = observed * (1 - observed) / np.maximum(trials - 1, 1)
    excess = ((rates - observed) ** 2 - noise)[trials > 1]
    return excess.mean(), np.average(excess, weights=trials[trials > 1])


def spline_regression(X, n_knots):
    """Predict by a beta-binomial whose mean and size are splines of log trials."""
    heads, totals = X.T.astype(float)
    basis = SplineTransformer(n_knots).fit_transform(np.log(totals)[:, None])

    def shapes(point):
        log_odds, log_size = point.reshape(2, -1) @ basis.T
        return np.exp(log_size) * special.expit([log_odds, -log_odds])

    def loss(point):
        a, b = shape = shapes(point)
        after = shape + [heads, totals - heads]
        both = special.digamma(a + b + totals) - special.digamma(a + b)
        by_a, by_b = special.digamma(after) - special.digamma(shape) - both
        slopes = np.array([a * b / (a + b) * (by_a - by_b), a * by_a + b * by_b])
        return -np.sum(special.betaln(*after) - special.betaln(a, b)), -np.ravel(
            slopes @ basis
        )

    start = np.repeat([-1.0, 4.0], basis.shape[1])
    bounds = [(-15, 15)] * len(start)
    fit = optimize.minimize(
        loss, start, jac=True, bounds=bounds, options={"ftol": 1e-13}
    )
    a, b = shapes(fit.x)
    return (a + heads) / (a + b + totals)


def careers(folder, n_splits=5):
    players = pd.read_csv(folder / "binom_lahman.csv").groupby("player")[COUNTS].sum()
    methods = {
        "ours": lambda X: Rates().fit(X).predict(X),
        "prior_by_trials=False": lambda X: (
            Rates(prior_by_trials=False).fit(X).predict(X)
        ),
        "spline regression, 3 knots": partial(spline_regression, n_knots=3),
        "spline regression, 6 knots": partial(spline_regression, n_knots=6),
    }
    rng, rows = np.random.default_rng(0), []
    for _ in range(n_splits):
        first, later = halve(players, rng)
        few = (first.trials <= 10).to_numpy()
        for name, predict in methods.items():
            rates = predict(first.to_numpy())
            hit = (later.successes / later.trials)[few].mean()
            rows.append(
                (name, *np.multiply(1e4, errors(rates, later)), rates[few].mean(), hit)
            )
    columns = ["method", "1e4 error a row", "a trial", "at most 10: predicted", "hit"]
    table = pd.DataFrame(rows, columns=columns).groupby("method", sort=False).mean()
    report("rates_careers", table.reset_index())


def headlines(folder, cached=True):
    arms = pd.read_csv(folder / "binom_upworthy.csv", dtype={"test": str})
    first, later = (
        part.reset_index(drop=True) for part in halve(arms, np.random.default_rng(0))
    )
    found = {
        "ours": timed(lambda: Rates().fit(first).predict(first), 5),
        "ours, without the column": timed(
            lambda: Rates().fit(first[COUNTS]).predict(first[COUNTS]), 5
        ),
    }
    for name, n_points in ("glmer", 1), ("glmer, nAGQ=0", 0):
        if (peer := run_r("glmer", first, n_points, cached=cached)) is not None:
            found[name] = peer.rate.to_numpy(), peer.seconds[0]
    winners = (first.successes / first.trials).groupby(first.test).idxmax()

    def lift(rates):
        means = pd.Series(rates).groupby(first.test).transform("mean")
        return 100 * (rates[winners].sum() / means[winners].sum() - 1)

    rows = [
        (name, *np.multiply(1e6, errors(rates, later)), lift(rates), seconds)
        for name, (rates, seconds) in found.items()
    ]
    rows.append(
        ("held out", np.nan, np.nan, lift(later.successes / later.trials), np.nan)
    )
    columns = ["method", "1e6 error a row", "a trial", "winners' lift %", "seconds"]
    report("rates_headlines", pd.DataFrame(rows, columns=columns))


def gamma_poisson(events, exposure):
    """Return the shape and rate of the likeliest gamma prior."""

    def loss(logs):
        shape, rate = np.exp(logs)
        return -stats.nbinom.logpmf(events, shape, rate / (rate + exposure)).sum()

    start = [0, np.log(exposure.sum() / events.sum())]
    return np.exp(optimize.minimize(loss, start, method="Nelder-Mead").x)


def exposures(_folder, n_seeds=6):
    truths = {
        "gamma": lambda rng, n: rng.gamma(3, 0.8, n),
        "two humps": lambda rng, n: rng.gamma(
            30, rng.choice([1, 4], n, p=[0.6, 0.4]) / 30
        ),
    }
    rng, rows, grid = np.random.default_rng(0), [], (np.arange(4000) + 0.5) / 4000
    for name, draw in truths.items():
        population = np.quantile(draw(rng, 10**6), grid)
        for n_rows in [300, 3000, 30_000] * n_seeds:
            rates, exposure = draw(rng, n_rows), rng.lognormal(1, 0.8, n_rows)
            X = np.column_stack([rng.poisson(rates * exposure), exposure])
            model = CoinMixtureEstimator(input="exposure").fit(X)
            shape, rate = gamma_poisson(*X.T)
            lower, upper = model.credible_interval(X).T
            rows.append(
                {
                    "truth": name,
                    "rows": n_rows,
                    "W1": stats.wasserstein_distance(
                        model.biases_, population, model.weights_
                    ),
                    "peer's W1": np.abs(
                        stats.gamma.ppf(grid, shape) / rate - population
                    ).mean(),
                    "squared": np.mean((model.predict(X) - rates) ** 2),
                    "peer's": np.mean(
                        ((shape + X[:, 0]) / (rate + exposure) - rates) ** 2
                    ),
                    "coverage": np.mean((lower <= rates) & (rates <= upper)),
                }
            )
    table = pd.DataFrame(rows).groupby(["truth", "rows"]).mean()
    report("rates_exposures", table.reset_index())


def grouped_table(n_rows, n_groups, rng, residual=0.25):
    group, x = rng.integers(n_groups, size=n_rows), rng.normal(size=n_rows)
    log_odds = -2 + 0.5 * np.sin(1.5 * x) + rng.normal(0, 0.5, n_groups)[group]
    rates = special.expit(log_odds + rng.normal(0, residual, n_rows))
    trials = rng.integers(20, 400, n_rows)
    columns = {"successes": rng.binomial(trials, rates), "trials": trials, "x": x}
    return pd.DataFrame(columns | {"group": pd.Categorical(group)}), rates


def coverage(_folder):
    rng, rows = np.random.default_rng(0), []
    for n_rows, n_groups, n_tables in (
        (10, 3, 60),
        (50, 10, 20),
        (300, 200, 6),
        (3000, 30, 2),
    ):
        rows.append({"rows": n_rows, "groups": n_groups})
        for residual in 0, 0.1, 0.5:
            covered = []
            for _ in range(n_tables):
                X, rates = grouped_table(n_rows, n_groups, rng, residual)
                lower, upper = Rates().fit(X).credible_interval(X).T
                covered.append((lower <= rates) & (rates <= upper))
            rows[-1][f"residual sd {residual}"] = 100 * np.mean(covered)
    report("rates_grouped_coverage", rows)


def scale(_folder):
    rows = []
    for n_rows in 10**5, 10**6:
        X, rates = grouped_table(n_rows, 10**4, np.random.default_rng(0))
        tracemalloc.start()
        model, fitting = timed(partial(Rates().fit, X))
        ends, seconds = timed(partial(model.credible_interval, X))
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        covered = np.mean((ends[:, 0] <= rates) & (rates <= ends[:, 1]))
        rows.append((n_rows, fitting, seconds, peak, covered))
    columns = ["rows", "fit s", "intervals s", "peak MiB", "coverage"]
    report("rates_scale", pd.DataFrame(rows, columns=columns))


def timings(folder):
    headlines(folder, cached=False)
    scale(folder)


if __name__ == "__main__":
    Rates().fit([[1, 9], [5, 8], [7, 7]]).predict([[1, 2]])  # compile before timing
    tables = {
        f.__name__: f for f in (careers, exposures, coverage, timings, headlines, scale)
    }
    for name in sys.argv[2:] or list(tables)[:4]:
        tables[name](Path(sys.argv[1]))
