"""Can one decide on CoinMixtureEstimator's intervals, tails and discoveries?

Run as ``python -m benchmarks.rates_calibration [intervals|nulls|discoveries] [SEED]``.
R's ashr runs if Rscript can load it.
"""

import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks._report import report
from benchmarks._rscript import run_r
from skmixture import CoinMixtureEstimator

Rates = partial(CoinMixtureEstimator, input="trials")
# Rows in a table, and how many such tables.
SIZES = {5: 200, 20: 80, 100: 30, 1000: 12, 10_000: 8, 100_000: 6}


def nulls(share, effects, null=0.5):
    return lambda rng, n: np.where(rng.random(n) < share, effects(rng, n), null)


# Each has a kind, its rates, the least and most trials, and a threshold.
DESIGNS = {
    "Beta(2, 5)": ("smooth", lambda r, n: r.beta(2, 5, n), (10, 60), 0.3),
    "Beta(30, 70)": ("smooth", lambda r, n: r.beta(30, 70, n), (100, 100), 0.3),
    "logit-t": (
        "smooth",
        lambda r, n: expit(-2 + 0.4 * r.standard_t(4, n)),
        (50, 150),
        0.12,
    ),
    "two humps": (
        "smooth",
        lambda r, n: r.normal(r.choice([0.3, 0.7], n), 0.05),
        (30, 30),
        0.5,
    ),
    "three spikes": ("spiky", lambda r, n: r.choice([0.2, 0.5, 0.8], n), (20, 20), 0.5),
    "two near spikes": ("spiky", lambda r, n: r.choice([0.3, 0.4], n), (60, 60), 0.3),
    "Beta(200, 800)": ("narrow", lambda r, n: r.beta(200, 800, n), (10, 10), 0.19),
    "Beta(200, 800), longer": (
        "narrow",
        lambda r, n: r.beta(200, 800, n),
        (200, 200),
        0.2,
    ),
    "two narrow humps": (
        "narrow",
        lambda r, n: r.normal(r.choice([0.2, 0.6], n), 0.015),
        (30, 30),
        0.59,
    ),
    "rare, gamma": ("rare", lambda r, n: r.gamma(2, 0.001, n), (55, 55), 0.002),
    "rare, log-normal": (
        "rare",
        lambda r, n: r.lognormal(-7, 1, n),
        (900, 1100),
        0.001,
    ),
    "10% better": (
        "point null",
        nulls(0.1, lambda r, n: r.normal(0.65, 0.04, n)),
        (100, 100),
        0.5,
    ),
    "20% either way": (
        "point null",
        nulls(0.2, lambda r, n: r.beta(12, 12, n)),
        (100, 100),
        0.5,
    ),
}


def draw_table(rates, trials, n_rows, rng):
    truth = np.clip(rates(rng, n_rows), 0, 1)
    totals = rng.integers(trials[0], trials[1] + 1, n_rows)
    return np.column_stack([rng.binomial(totals, truth), totals]), truth


def intervals(seed):
    rng, rows = np.random.default_rng(seed), []
    for name, (kind, rates, trials, threshold) in DESIGNS.items():
        for n_rows, n_tables in SIZES.items():
            covered = declared = false = 0
            for _ in range(n_tables):
                X, truth = draw_table(rates, trials, n_rows, rng)
                model = Rates().fit(X)
                lower, upper = model.credible_interval(X).T
                covered += np.mean((lower <= truth) & (truth <= upper)) / n_tables
                is_declared = model.tail_probability(X, threshold) > 0.95
                declared += is_declared.sum()
                false += (is_declared & (truth <= threshold)).sum()
            rows.append((kind, name, n_rows, 100 * covered, f"{false}/{declared}"))
    table = pd.DataFrame(rows, columns=["kind", "truth", "rows", "coverage", "false"])
    for column in "coverage", "false":
        wide = table.pivot(index=["kind", "truth"], columns="rows", values=column)
        report(f"rates_{column}", wide.round(1).reset_index())


def no_effects(seed):
    rng, rows = np.random.default_rng(seed), []
    for rate, trials in (0.5, (100, 100)), (0.03, (200, 2000)):
        for n_rows, n_tables in {5: 150, 20: 150, 200: 50, 5000: 50}.items():
            tails = found = unguarded = 0
            for _ in range(n_tables):
                X, _ = draw_table(nulls(0, lambda r, n: 0, rate), trials, n_rows, rng)
                model = Rates().fit(X)
                tails += model.tail_probability(X, rate).max() > 0.95
                found += model.discoveries(X, rate).any()
                with patch("skmixture._rates.model._WITHHELD", 0.0):
                    unguarded += model.tail_probability(X, rate).max() > 0.95
            rows.append({"rate": rate, "rows": n_rows, "tables": n_tables})
            rows[-1] |= {"with a tail over 0.95": tails, "with a discovery": found}
            rows[-1]["tail, if spikes were not held to 0.9"] = unguarded
    report("rates_no_effects", rows)


EFFECTS = {
    "10% better": DESIGNS["10% better"][1:],
    "20% either way": DESIGNS["20% either way"][1:],
    "30% a little better": (
        nulls(0.3, lambda r, n: 0.5 + r.exponential(0.06, n)),
        (50, 400),
        0.5,
    ),
    "clicks, 15% either way": (
        nulls(0.15, lambda r, n: r.lognormal(np.log(0.03), 0.5, n), 0.03),
        (1000, 3000),
        0.03,
    ),
    "15% far better": (nulls(0.15, lambda r, n: 0.44, 0.3), (100, 500), 0.3),
    "no nulls": (lambda r, n: r.beta(20, 20, n), (100, 100), 0.5),
}


def discoveries(seed, fdr=0.05):
    rng, parts = np.random.default_rng(seed), []
    for name, (rates, trials, threshold) in EFFECTS.items():
        for n_rows, n_tables in {200: 30, 5000: 8}.items():
            for _ in range(n_tables):
                X, truth = draw_table(rates, trials, n_rows, rng)
                part = pd.DataFrame(X, columns=["successes", "trials"])
                part["ours"] = Rates().fit(X).discoveries(X, threshold, fdr)
                labels = {"truth": name, "rows": n_rows, "table": len(parts)}
                real = truth > threshold
                parts.append(part.assign(**labels, threshold=threshold, real=real))
    table = pd.concat(parts, ignore_index=True)
    peer = run_r("ashr", table[["table", "successes", "trials", "threshold"]], fdr)
    methods = ["ours", *([] if peer is None else peer)]
    table, rows = table.join(peer) if len(methods) > 1 else table, []
    for (name, n_rows), part in table.groupby(["truth", "rows"], sort=False):
        rows.append({"truth": name, "rows": n_rows})
        for method in methods:
            found = part[method].groupby(part.table).sum()
            true = (part[method] & part.real).groupby(part.table).sum()
            rows[-1][f"{method}: true"] = true.mean()
            rows[-1][f"{method}: false %"] = (
                100 * ((found - true) / found.clip(1)).mean()
            )
    report("rates_discoveries", rows)


if __name__ == "__main__":
    tables = {"intervals": intervals, "nulls": no_effects, "discoveries": discoveries}
    for name in sys.argv[1:2] or tables:
        tables[name](int(sys.argv[2]) if sys.argv[2:] else 2027)
