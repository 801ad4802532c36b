"""What each rule of the automatic histogram buys.

Run as ``python -m benchmarks.histogram_rules [RULE ...]``. A rule is switched off in a
copy of the package, since kernels compile their constants in. Each figure is a
geometric mean over that with all rules on, so above 1 means that the rule helps.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from joblib import Memory

import skmixture
from benchmarks._report import RESULTS, geometric_mean, report
from skmixture import histogram

# The line that switches a rule off, when added to the end of its module.
RULES = {
    "band": ("model", "keep_in_band = lambda tally, edges, tolerance: edges"),
    "dispersion": ("model", "dispersion = lambda tally: 1.0"),
    "atoms aside": ("dispersion", "_ATOM_LEAD = 1e100"),
    "float32 noise": ("rounding", "_without_noise = lambda tally: tally"),
    "heaped grids": ("rounding", "_is_heaped = lambda *_: False"),
    "converted grids": ("rounding", "_fit_grid = lambda *_: Grid(0.0, np.nan)"),
    "strays": ("rounding", "dispersion = lambda tally: np.inf"),
    "coarsening grids": (
        "tally",
        "_continues_grid = inlined(lambda tally, i, side, gap: False)",
    ),
    "runs of slopes": ("pieces", "_SWITCH_COST = _SLOPED_END_COST = 0.0"),
    "sloped end": ("pieces", "_SLOPED_END_COST = _SWITCH_COST"),
    "chance clusters": ("pieces", "_CLUSTER_COST = 0.0"),
    "bends": ("partition", "_BEND_SHARE = 0.0"),
    "most bend": ("partition", "_MOST_BEND = 1e100"),
    "equal bins": ("partition", "_equal_bins_if_better = lambda *_: 0"),
    "lead over one bin": ("partition", "_LEAD_OVER_ONE_BIN = 0.0"),
    "slope credit": ("partition", "_SLOPE_CREDIT = 0.0"),
    "small samples": ("partition", "_SMALL_SAMPLE = 0"),
    "width ratio": ("jumps", "_JUMP_WIDTH_RATIO = np.inf"),
    "sharp ends": ("jumps", "_FEWEST_AT_A_SHARP_END = 1e-9"),
    "round numbers": ("jumps", "_ROUND_PRIOR = 0.0"),
}


def spoil(x, rng):
    """Yield a sample as it may reach us: rounded, converted, joined, with an atom."""
    unit = 10 ** np.floor(np.log10(x.std() / 2))
    whole, rare = (x / unit).round() * unit, rng.random(x.size) < 0.005
    digits = np.array([float(f"{value:.2g}") for value in x])
    yield np.where(rng.random(x.size) < 0.5, x, whole)
    yield (whole / unit * 2.54).round() / 2.54 * unit
    offsets = rng.uniform(0, 1, x.size)
    yield np.float32(x.round(3) + offsets) - np.float32(offsets)
    yield digits
    yield np.where(rare, x, digits)
    yield np.repeat(x[:2000], 10)
    yield np.where(rng.random(x.size) < 0.02, x[0], x)


@Memory(RESULTS / "cache", verbose=0).cache
def make_cases():
    """Return (samples, grid, true CDF on it) by kind of data, and the real columns."""
    from benchmarks.histograms import make_truths
    from benchmarks.real_columns import load_columns

    truths, rng = make_truths(), np.random.default_rng(0)
    cases = {"50 values": [], "clean": [], "spoiled": []}
    for name, truth in truths.items():
        cdf = truth.grid[::4], truth.grid_cdf[::4]
        for size, n_seeds in (50, 24), (1000, 24), (10**4, 8), (10**5, 2):
            samples = [truth.sample(size, seed) for seed in range(n_seeds)]
            cases["clean" if size > 50 else "50 values"].append((samples, *cdf))
        if name in ("normal", "beta", "triangle", "exponential", "2 humps"):
            cases["spoiled"] += [
                ([x], *cdf) for x in spoil(truth.sample(20_000, 0), rng)
            ]
    return cases, [x for half, _, x in load_columns() if half == "tuning"]


def total_variation(x, grid, cdf):
    density, edges = histogram(x)
    points = np.sort(np.r_[grid, edges], kind="stable")
    fitted = np.interp(points, edges, np.r_[0, np.cumsum(density * np.diff(edges))])
    return (
        np.abs(
            np.diff(fitted - np.interp(points, grid, cdf), prepend=0, append=0)
        ).sum()
        / 2
    )


def measure():
    from benchmarks.real_columns import judge

    cases, columns = make_cases()
    figures = {
        kind: geometric_mean(
            [
                np.mean([total_variation(x, *cdf) for x in samples])
                for samples, *cdf in group
            ]
        )
        for kind, group in cases.items()
    }
    rng = np.random.default_rng(0)
    humps = rng.normal(size=(200, 50)) + rng.choice([-2, 2], (200, 50))
    figures["humps drawn flat"] = np.mean([histogram(x)[0].size == 1 for x in humps])
    judged = [judge(histogram, x) for x in columns]
    for key in "to_other_half", "bins":
        figures[f"real {key}"] = geometric_mean([row[key] for row in judged])
    return figures


def measure_without(module, line):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(
            Path(skmixture.__file__).parent, Path(folder, "skmixture")
        )
        with (copy / "_histogram" / f"{module}.py").open("a") as file:
            file.write(line)
        program = (
            "from benchmarks.histogram_rules import *; print(json.dumps(measure()))"
        )
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        command = [sys.executable, "-c", program]
        return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def main(*rules):
    base, rows = measure(), []
    for rule in rules or RULES:
        figures = measure_without(*RULES[rule])
        rows.append({"rule": rule} | {key: figures[key] / base[key] for key in base})
    report("histogram_rules", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
