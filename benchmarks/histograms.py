"""Accuracy and speed of automatic histograms, against khisto, astropy and numpy.

Run as ``python -m benchmarks.histograms [accuracy | speed]``, with the environment
activated: khisto runs a program that it installs there. Peers' histograms are cached
in the results folder. `benchmarks.real_columns` has the figures on real data.
"""

import sys
from functools import partial

import khisto
import numpy as np
import pandas as pd
from astropy.stats import bayesian_blocks
from joblib import Memory
from scipy import stats
from sklearn.preprocessing import KBinsDiscretizer

from benchmarks._report import RESULTS, geometric_mean, report, timed
from skmixture import VariableWidthHistogram, histogram

N_SEEDS = {10**3: 16, 10**4: 4, 10**5: 2, 10**6: 1}
FIRST_SEED = 1000  # the solver's constants were set on lower seeds
METHODS = {
    "auto": histogram,
    "merge": partial(histogram, solver="merge"),
    "khisto": khisto.histogram,
    "blocks": lambda x: np.histogram(x, bayesian_blocks(x), density=True),
    "numpy": partial(np.histogram, bins="auto", density=True),
}
MOST_FOR_BLOCKS = 10**4  # its time is quadratic


@Memory(RESULTS / "cache", verbose=0).cache
def peer_histogram(method, x):
    return METHODS[method](x)


class Mixture:
    """A known density: weighted scipy distributions."""

    def __init__(self, weights, parts):
        self.weights = np.divide(weights, np.sum(weights))
        self.parts = parts
        levels = np.linspace(0, 1, 40_000 // len(parts))
        grid = np.concatenate([part.ppf(levels) for part in parts])
        self.grid = np.unique(grid[np.isfinite(grid)])
        self.grid_cdf = self.cdf(self.grid)

    def cdf(self, x):
        return self.weights @ [part.cdf(x) for part in self.parts]

    def sample(self, size, seed):
        rng = np.random.default_rng(seed)
        sizes = rng.multinomial(size, self.weights)
        draws = [p.rvs(n, rng) for p, n in zip(self.parts, sizes, strict=True)]
        return rng.permutation(np.concatenate(draws))

    def distance(self, density, edges):
        """Total variation distance to a histogram, on cells that refine both."""
        points = np.r_[self.grid, edges]
        order = np.argsort(points)
        fitted = np.interp(points, edges, np.r_[0, np.cumsum(density * np.diff(edges))])
        excess = (fitted - np.r_[self.grid_cdf, self.cdf(edges)])[order]
        return np.abs(np.diff(excess, prepend=0, append=0)).sum() / 2


def steps(edges, masses):
    return Mixture(masses, list(map(stats.uniform, edges[:-1], np.diff(edges))))


def normals(weights, means, deviations):
    return Mixture(weights, list(map(stats.norm, means, deviations)))


def single(distribution):
    return Mixture([1], [distribution])


def make_truths():
    rng = np.random.default_rng(0)
    comb = 0.5 ** np.arange(6)
    return {
        "uniform": steps([1 / np.pi, np.e], [1]),
        "4 steps": steps([0, 0.13, 0.41, 0.77, 1], [3, 1, 5, 1]),
        "steps with a gap": steps([0, 1, 3, 3.5, 6], [3, 0, 4, 3]),
        "20 steps": steps(np.sort(rng.random(21)), rng.dirichlet(np.full(20, 2))),
        "normal": single(stats.norm()),
        "beta": single(stats.beta(2, 5)),
        "triangle": single(stats.triang(0.5)),
        "exponential": single(stats.expon()),
        "2 humps": normals([1, 1], [-1, 1], [2 / 3, 2 / 3]),
        "claw": normals([5] + [1] * 5, [0, -1, -0.5, 0, 0.5, 1], [1] + [0.1] * 5),
        "comb": normals(comb, 3 - 4.5 * comb, comb / 2),
        "12 humps": normals(np.ones(12), np.arange(12), np.full(12, 0.22)),
        "lognormal": single(stats.lognorm(1.5)),
        "cauchy": single(stats.cauchy()),
        "pareto": single(stats.pareto(1.2)),
        "1 peak": normals([9, 1], [0, 0.7], [1, 0.005]),
        "5 peaks": Mixture(
            [30] + [1] * 5,
            [stats.expon(0, 3), *map(stats.norm, [1, 2, 3.3, 5, 8], [0.01] * 5)],
        ),
    }


def errors(name, truth, size, methods):
    """Return each method's mean error on the same samples."""
    samples = [truth.sample(size, FIRST_SEED + s) for s in range(N_SEEDS[size])]
    row = {"truth": name, "size": size}
    for method in methods:
        if method == "blocks" and size > MOST_FOR_BLOCKS:
            continue
        ours = method in ("auto", "merge")
        function = METHODS[method] if ours else partial(peer_histogram, method)
        row[method] = np.mean([truth.distance(*function(x)) for x in samples])
    return row


def times(name, truth, size):
    x = truth.sample(size, FIRST_SEED)
    calls = {
        "auto": (histogram, 5),
        "khisto": (khisto.histogram, 1),
        "sort": (np.sort, 5),
    }
    return {"truth": name, "size": size} | {
        f"{label}_ms": 1e3 * timed(partial(function, x), repeats)[1]
        for label, (function, repeats) in calls.items()
    }


def summarise(name, figures):
    report(name, [{"figure": key, "value": value} for key, value in figures.items()])


def accuracy(truths):
    rows = [errors(*item, size, METHODS) for item in truths.items() for size in N_SEEDS]
    table = report("histograms", rows)
    peers = table[["khisto", "blocks", "numpy"]]
    over_best = table["auto"] / peers.min(axis=1)
    worst = table.loc[over_best.idxmax()]
    figures = {
        f"error over {peer}'s, geometric mean": geometric_mean(
            (table["auto"] / table[peer]).dropna()
        )
        for peer in peers
    }
    figures[f"error over the best peer's, worst: {worst['truth']}, {worst['size']}"] = (
        over_best.max()
    )
    summarise("histograms_summary", figures)


def speed(truths):
    rng = np.random.default_rng(FIRST_SEED)
    for method in ("auto", "merge", "khisto"):
        METHODS[method](rng.normal(size=1000))
    rows = [times(*item, size) for item in truths.items() for size in N_SEEDS]
    table = report("histograms_times", rows)
    largest = table[table["size"] == max(N_SEEDS)]
    figures = {
        "speed-up over khisto, geometric mean": geometric_mean(
            table["khisto_ms"] / table["auto_ms"]
        ),
        "time over numpy.sort's at 1e6, worst": max(
            largest["auto_ms"] / largest["sort_ms"]
        ),
    }
    summarise("histograms_speed", figures)
    report("histograms_scaling", list(scaling(rng)))
    report("histograms_estimator", list(estimator_calls(rng)))


def scaling(rng):
    for size in (10**5, 10**6, 10**7):
        normal = rng.normal(size=size)
        columns = {
            "normal": normal,
            "rounded": normal.round(2),
            "60% zeros": normal * (rng.random(size) < 0.4),
        }
        for name, x in columns.items():
            row = {"data": name, "size": size}
            for method in ("auto", "merge"):
                row[f"{method}_ms"] = 1e3 * timed(partial(METHODS[method], x), 3)[1]
            yield row | {"sort_ms": 1e3 * timed(partial(np.sort, x), 3)[1]}


def estimator_calls(rng):
    """Time the transformer beside KBinsDiscretizer with 5 quantile bins."""
    models = {
        "auto": VariableWidthHistogram(),
        "merge": VariableWidthHistogram(solver="merge"),
        "kbins": KBinsDiscretizer(encode="ordinal", subsample=None),
    }
    inputs = {
        "100 x 1": rng.normal(size=(100, 1)),
        "100 x 1000": rng.normal(size=(100, 1000)),
        "1000 x 100": rng.normal(size=(1000, 100)),
        "1e6 x 3": rng.normal(size=(10**6, 3)),
        "DataFrame, 1e4 x 20": pd.DataFrame(rng.normal(size=(10**4, 20))),
    }
    for name, X in inputs.items():
        rows = {}
        for label, model in models.items():
            codes = model.fit_transform(X)
            calls = {
                "fit": partial(model.fit, X),
                "transform": partial(model.transform, X),
                "transform one row": partial(model.transform, X[:1]),
                "inverse_transform": partial(model.inverse_transform, codes),
            }
            for call, function in calls.items():
                row = rows.setdefault(call, {"input": name, "call": call})
                row[f"{label}_ms"] = 1e3 * timed(function, 5)[1]
        yield from rows.values()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[part](make_truths())
