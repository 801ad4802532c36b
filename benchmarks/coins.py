"""CoinMixtureEstimator beside the NPMLE, plain EM, R's peers and a beta-binomial.

Run as ``python -m benchmarks.coins [DATA_FOLDER [TABLE ...]]``. The folder holds
binom_*.csv, each with columns successes and trials; without it only simulations run.
mixsqp and deconvolveR run if Rscript can load them.
"""

import shutil
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import optimize, special, stats

from benchmarks._report import geometric_mean, report, save_figure, timed
from benchmarks._rscript import run_r
from skmixture import CoinMixtureEstimator

GRID = np.linspace(0, 1, 4001)
Rates = partial(CoinMixtureEstimator, input="trials")


class BetaBinomial:
    """The maximum-likelihood Beta prior, by L-BFGS with exact gradients."""

    def fit(self, X, sample_weight=None):
        heads, totals = X.T.astype(float)
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        share = weights / weights.sum()

        def loss(logs):
            a, b = shape = np.exp(logs)
            after = a + heads, b + totals - heads
            value = share @ special.betaln(*after) - special.betaln(a, b)
            both = share @ special.digamma(a + b + totals) - special.digamma(a + b)
            each = [share @ special.digamma(x) for x in after] - special.digamma(shape)
            return -value, -shape * (each - both)

        mean = share @ ((heads + 0.01) / (totals + 0.02))
        start = np.log([mean, 1 - mean]) - np.log(min(mean, 1 - mean) / 2)
        fit = optimize.minimize(
            loss, start, jac=True, bounds=[(-10, 16)] * 2, options={"ftol": 1e-12}
        )
        self.shape = np.exp(fit.x)
        return self

    def posterior(self, X):
        return self.shape[0] + X[:, 0], self.shape[1] + X[:, 1] - X[:, 0]

    def predict(self, X):
        a, b = self.posterior(X)
        return a / (a + b)

    def score_samples(self, X):
        return stats.betabinom.logpmf(*X.T, *self.shape)

    def credible_interval(self, X):
        return np.column_stack(stats.beta.interval(0.95, *self.posterior(X)))


def truth(*parts):
    """Return the weights on GRID of a mix of (weight, spike or distribution)."""
    weights = np.zeros(len(GRID))
    for weight, part in parts:
        if np.isscalar(part):
            weights[np.abs(GRID - part).argmin()] += weight
        else:
            cells = np.diff(part.cdf(np.r_[0, (GRID[1:] + GRID[:-1]) / 2, 1]))
            weights += weight * cells / cells.sum()
    return weights / weights.sum()


TRUTHS = {
    "one spike": truth((1, 0.62)),
    "two spikes": truth((0.7, 0.15), (0.3, 0.55)),
    "three spikes": truth((0.25, 0.15), (0.45, 0.5), (0.3, 0.85)),
    "four spikes": truth((0.3, 0.05), (0.2, 0.3), (0.3, 0.65), (0.2, 0.92)),
    "spike and slab": truth((0.4, 0.1), (0.6, stats.beta(6, 4))),
    "Beta(2, 5)": truth((1, stats.beta(2, 5))),
    "uniform on [0.3, 0.9]": truth((1, stats.uniform(0.3, 0.6))),
    "log-normal": truth((1, stats.lognorm(0.5, scale=0.2))),
    "two humps": truth((0.35, stats.norm(0.25, 0.07)), (0.65, stats.norm(0.7, 0.06))),
    "three humps": truth(*[(1, stats.norm(x, 0.05)) for x in (0.2, 0.5, 0.8)]),
    "five humps": truth(*[(1, stats.norm(x, 0.04)) for x in np.arange(0.1, 1, 0.2)]),
}


def fit_error(model, weights, n_flips, counts):
    """Fit the number of coins with each count of heads; return the W1 error."""
    heads = np.arange(n_flips + 1)
    model.fit(np.column_stack([heads, np.full(len(heads), n_flips)]), None, counts)
    return stats.wasserstein_distance(model.biases_, GRID, model.weights_, weights)


def flip(weights, n_flips, n_coins, rng):
    chances = stats.binom.pmf(np.arange(n_flips + 1)[:, None], n_flips, GRID) @ weights
    return rng.multinomial(n_coins, chances / chances.sum())


def em_error(weights, n_flips, counts, n_steps=500):
    """Return the W1 error of plain EM from a flat start: stopping early smooths it."""
    biases, masses = (np.arange(200) + 0.5) / 200, np.full(200, 1 / 200)
    likelihood = stats.binom.pmf(np.arange(n_flips + 1)[:, None], n_flips, biases)
    for _ in range(n_steps):
        masses *= counts / counts.sum() / (likelihood @ masses) @ likelihood
    return stats.wasserstein_distance(biases, GRID, masses, weights)


def draw_tables(n_seeds):
    rng = np.random.default_rng(2027)
    return [
        (name, n_flips, n_coins, flip(weights, n_flips, n_coins, rng))
        for name, weights in TRUTHS.items()
        for n_flips in (10, 20, 50)
        for n_coins in (10**4, 10**5, 10**6)
        for _ in range(n_seeds)
    ]


def shapes(n_seeds=5):
    tables = draw_tables(n_seeds)
    methods = {s: partial(fit_error, Rates(solver=s)) for s in ("auto", "npmle")}
    errors = pd.DataFrame(tables, columns=["truth", "flips", "coins", "counts"])
    for label, error in (methods | {"EM, 500 steps": em_error}).items():
        errors[label] = [error(TRUTHS[name], k, x) for name, k, _, x in tables]
    with patch("skmixture._rates.select.penalty", lambda n: np.log(n) / 2):
        auto = methods["auto"]
        errors["auto with BIC"] = [auto(TRUTHS[name], k, x) for name, k, _, x in tables]
    rows = [
        (table, n_flips, heads, count)
        for table, (_, n_flips, _, counts) in enumerate(tables)
        for heads, count in enumerate(counts)
    ]
    columns = ["table", "flips", "heads", "coins"]
    if (fits := run_r("deconvolveR", pd.DataFrame(rows, columns=columns))) is not None:
        for (setting, table), fit in fits.groupby(["setting", "table"]):
            errors.loc[table, setting] = stats.wasserstein_distance(
                fit.bias, GRID, fit.weight, TRUTHS[tables[table][0]]
            )
    means = (
        errors.drop(columns="counts")
        .groupby(["truth", "flips", "coins"], sort=False)
        .mean()
    )
    if fits is not None:
        means["deconvolveR, best"] = means.filter(like="deconvolveR").min(axis=1)
    report("coins_w1_by_setting", means.reset_index())
    ratios = means.drop(columns="auto").rdiv(means["auto"], axis=0)
    summary = ratios.groupby("truth", sort=False).agg(geometric_mean)
    summary.loc["all"] = ratios.agg(geometric_mean)
    summary.loc["worst setting"], summary.loc["best setting"] = (
        ratios.max(),
        ratios.min(),
    )
    report("coins_w1", summary.reset_index())


def lahman_speed(path):
    X = pd.read_csv(path)[["successes", "trials"]].to_numpy()
    rows = []
    models = {solver: Rates(solver=solver) for solver in ("npmle", "auto")}
    for name, model in (models | {"one prior": Rates(prior_by_trials=False)}).items():
        _, seconds = timed(partial(model.fit, X), 5)
        rows.append({"fit": name, "seconds": seconds, "score": model.score(X)})
    if shutil.which("Rscript"):
        script = Path(__file__).with_name("mixsqp.R")
        run = subprocess.run(["Rscript", script, path], capture_output=True, text=True)
        if run.returncode:
            print(f"mixsqp did not run:\n{run.stderr}")
        else:
            seconds, score = map(float, run.stdout.split())
            rows.append({"fit": "mixsqp", "seconds": seconds, "score": score})
    report("coins_lahman_speed", [r | {"score": f"{r['score']:.7f}"} for r in rows])


def held_out_loss(model, X, counts, n_folds=10, n_repeats=3):
    """Cross-validate over coins, where row i stands for counts[i] of them."""
    rng, losses = np.random.default_rng(0), []
    X = np.repeat(X, counts, axis=0)
    for _ in range(n_repeats):
        folds = rng.permutation(len(X)) % n_folds
        for fold in range(n_folds):
            scores = model.fit(X[folds != fold]).score_samples(X[folds == fold])
            losses.extend(-scores)
    return np.mean(losses)


def later_loss(model, before, after):
    """Return the log loss per flip of later flips, at each coin's shrunken rate."""
    rates, (heads, totals) = model.predict(before), after.T
    return -(heads @ np.log(rates) + (totals - heads) @ np.log1p(-rates)) / totals.sum()


def prediction(folder):
    columns, tasks = ["successes", "trials"], {}
    seasons = pd.read_csv(folder / "binom_lahman.csv")
    following = seasons.assign(year=seasons.year - 1)
    pairs = seasons.merge(following, on=["player", "year"], suffixes=("", "_next"))
    before = pairs[columns].to_numpy()
    after = pairs[["successes_next", "trials_next"]].to_numpy()
    tasks["lahman, next season"] = lambda m: later_loss(m.fit(before), before, after)
    for name in "thumbtacks", "saxony12", "rat_tumours", "surgery", "efron_morris":
        table = pd.read_csv(folder / f"binom_{name}.csv")
        X, counts = table[columns].to_numpy(), table.get("count", 1)
        tasks[f"{name}, held out"] = partial(held_out_loss, X=X, counts=counts)
    rows = []
    for name, loss in tasks.items():
        ours, peer = loss(Rates()), loss(BetaBinomial())
        excess = 100 * (ours / peer - 1)
        rows.append({"task": name, "ours": ours, "peer": peer, "excess %": excess})
        with patch("skmixture._rates.select.caution", lambda n: 0.0):
            rows[-1]["without caution"] = 100 * (loss(Rates()) / peer - 1)
        rows[-1]["one prior"] = 100 * (loss(Rates(prior_by_trials=False)) / peer - 1)
    report("coins_log_loss", rows)


def fit_and_intervals(model, X):
    return model.fit(X).credible_interval(X)


def many_totals(n_coins=10**6):
    rng, rows = np.random.default_rng(1), []
    cases = {
        "rates near 1e-4": (rng.lognormal(np.log(1e-4), 0.5, n_coins), 3, 9),
        "Beta(2, 5)": (rng.beta(2, 5, n_coins), 2, 8),
    }
    for name, (biases, low, high) in cases.items():
        totals = (10 ** rng.uniform(low, high, n_coins)).astype(np.int64)
        X = np.column_stack([rng.binomial(totals, biases), totals])
        for label, model in ("ours", Rates()), ("beta-binomial", BetaBinomial()):
            ends, seconds = timed(partial(fit_and_intervals, model, X))
            covered = np.mean((ends[:, 0] <= biases) & (biases <= ends[:, 1]))
            rows.append({"truth": name, "model": label, "seconds": seconds})
            rows[-1]["coverage"] = covered
        tracemalloc.start()
        fit_and_intervals(Rates(), X)
        rows[-2]["peak MiB"] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    report("coins_many_totals", rows)


def small_inputs():
    rng, rows = np.random.default_rng(2), []
    for n_coins in 100, 10_000:
        totals = rng.integers(5, 200, n_coins)
        X = np.column_stack([rng.binomial(totals, rng.beta(3, 9, n_coins)), totals])
        models = {"beta-binomial": BetaBinomial()}
        for solver in "auto", "smooth", "npmle", "lp", "empirical":
            models[solver] = Rates(solver=solver)
        for name, model in models.items():
            calls = {
                "fit ms": partial(model.fit, X),
                "predict one ms": partial(model.predict, X[:1]),
                "interval one ms": partial(model.credible_interval, X[:1]),
                "intervals ms": partial(model.credible_interval, X),
                "scores ms": partial(model.score_samples, X),
            }
            times = {key: 1e3 * timed(call, 7)[1] for key, call in calls.items()}
            rows.append({"coins": n_coins, "model": name} | times)
    report("coins_small_inputs", rows)


def theorems(n_seeds=20):
    """Plot error against aperture, on a truth that is hard for both solvers.

    A spike blurs by 1 / sqrt(K) in the empirical measure, and a density cannot be
    told from the K / 2 spikes that share its K moments, which are 1 / K away.
    """
    weights = truth((0.5, 0.4), (0.5, stats.uniform(0, 1)))
    apertures, rng, rows = [2, 3, 4, 6, 8, 12, 16, 24], np.random.default_rng(3), []
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for ax, solver, power in zip(panels, ["empirical", "lp"], [0.5, 1], strict=True):
        model = Rates(solver=solver)
        for exponent in 2, 4, 6, 12:
            errors = np.zeros(len(apertures))
            for i, k in [*enumerate(apertures)] * n_seeds:
                counts = flip(weights, k, 10**exponent, rng)
                errors[i] += fit_error(model, weights, k, counts) / n_seeds
            ax.loglog(apertures, errors, "o-", label=f"$10^{{{exponent}}}$ coins")
            slope = np.polyfit(np.log(apertures), np.log(errors), 1)[0]
            rows.append({"solver": solver, "coins": f"1e{exponent}", "slope": slope})
        guide = 0.8 * errors[0] * (apertures[0] / np.array(apertures)) ** power
        ax.plot(
            apertures, guide, "k--", label="$1/K$" if power == 1 else r"$1/\sqrt{K}$"
        )
        ax.set(title=f'solver="{solver}"', xlabel="Aperture K (flips of each coin)")
        ax.set_xticks(apertures, map(str, apertures))
        ax.set_xticks([], minor=True)
        ax.legend()
    panels[0].set_ylabel("W1 error")
    save_figure("coins_theorems", figure)
    report("coins_theorems", rows)


def main(folder=None, *names):
    for solver in "auto", "lp":  # compile and import before timing
        fit_and_intervals(Rates(solver=solver), np.array([[1, 9], [5, 8], [7, 7]]))

    def timings():
        if folder:
            lahman_speed(Path(folder) / "binom_lahman.csv")
        many_totals()
        small_inputs()

    tables = {"shapes": shapes, "timings": timings, "theorems": theorems}
    if folder:
        tables["prediction"] = partial(prediction, Path(folder))
    for name in names or tables:
        tables[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
