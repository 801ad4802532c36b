"""Timing and reporting, shared by every benchmark."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"


def timed(function, repeats=1):
    """Return the function's result and its median wall time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def report(name, rows):
    """Print rows (dicts) as a table, save it as CSV, and return it."""
    table = pd.DataFrame(rows)
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.csv", index=False)
    text = table.to_string(index=False, float_format="{:.5g}".format)
    print(f"\n{name}\n{text}", flush=True)
    return table


def save_figure(name, figure):
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(RESULTS / f"{name}.png", dpi=110, bbox_inches="tight")
