"""Store small fitted estimators and their outputs, for `tests/test_stored.py`.

Run as ``python tests/stored/record.py FOLDER`` with a release installed, once for each
format version. Each file holds the bytes of a pickle, new rows, and what every method
returned for them.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from skmixture import (
    CoinMixtureEstimator,
    KSpikeMixtureEstimator,
    L1SphericalBasis,
    SnapshotMixtureEstimator,
    VariableWidthHistogram,
)
from skmixture.datasets import make_mixture, make_spikes

METHODS = ["transform", "predict", "score_samples", "cdf", "credible_interval"]


def cases():
    """Yield a name, an estimator, the method that fits it, and all the rows."""
    ring = make_mixture(600, 40, shape="ring", n_words=30)[0].toarray()
    many = make_mixture(600, 60, 8, concentration=0.1, n_words=40)[0].toarray()
    spikes = make_spikes(600, 40, n_words=12)[0].toarray()
    many, spikes = (np.pad(X, [(0, 0), (2, 0)]) for X in (many, spikes))  # unseen words
    named = pd.DataFrame(many).add_prefix("w")
    topics, clusters = SnapshotMixtureEstimator, KSpikeMixtureEstimator
    yield "topics_few", topics(3), "fit", ring
    yield "topics_many", topics(10), "fit", named
    yield "topics_fractions", topics(8), "fit", many / 7
    yield "topics_projection", topics(3, solver="projection", epsilon=0.2), "fit", ring
    yield "topics_online", topics(8, learning_method="online"), "fit", many
    yield "topics_young_stream", topics(8), "partial_fit", many[:100]
    yield "clusters_auto", clusters(5), "fit", spikes
    yield "clusters_lp", clusters(3, solver="lp"), "fit", spikes
    yield "clusters_online", clusters(3, learning_method="online"), "fit", spikes
    yield "clusters_young_stream", clusters(5), "partial_fit", spikes[:70]
    yield "basis", L1SphericalBasis(12), "fit", many

    rng = np.random.default_rng(0)
    trials = rng.integers(20, 60, 600)
    smooth = np.column_stack([rng.binomial(trials, rng.beta(2, 5, 600)), trials])
    heads = rng.binomial(20, rng.choice([0.2, 0.7], 600))
    coins, rates = np.column_stack([heads, 20 - heads]), CoinMixtureEstimator
    yield "rates_trials", rates(input="trials"), "fit", smooth
    for solver in "auto", "smooth", "npmle", "lp", "empirical":
        yield f"rates_{solver}", rates(solver=solver, epsilon=0.01), "fit", coins
    yield "rates_spikes", rates(2, solver="lp"), "fit", coins
    line = make_spikes(600, 20, collinear=True, n_words=40)[0].toarray()
    yield "rates_segment", rates(epsilon=0.01), "fit", line

    values = np.column_stack([rng.normal(size=600), rng.poisson(3, 600)])
    for solver in "auto", "merge":
        yield (
            f"histogram_{solver}",
            VariableWidthHistogram(solver=solver),
            "fit",
            values,
        )


def record(model, method, X):
    getattr(model, method)(X[:-40])
    new = X[-40:]
    arrays = {"pickle": np.frombuffer(pickle.dumps(model, 4), np.uint8), "X": new}
    arrays |= {
        name: getattr(model, name)(new) for name in METHODS if hasattr(model, name)
    }
    for name in dir(model):
        if name.endswith("_") and name[0] != "_":
            value = getattr(model, name, None)
            if (
                isinstance(value, np.ndarray | float | int)
                and name != "feature_names_in_"
            ):
                arrays[name] = value
    return arrays


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for name, *case in cases():
        np.savez_compressed(folder / name, **record(*case))
