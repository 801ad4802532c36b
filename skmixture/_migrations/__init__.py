"""The one place that knows how earlier releases stored an estimator.

Each estimator has a module of steps named `from_format_N`. A step takes the state of
format N, as plain dicts and arrays, and returns that of the next. It imports nothing
from the estimators, which are free to change.
"""

from importlib import import_module
from typing import Any

FORMAT = 1
_MODULES = {
    "CoinMixtureEstimator": "rates",
    "KSpikeMixtureEstimator": "clusters",
    "L1SphericalBasis": "basis",
    "SnapshotMixtureEstimator": "topics",
    "VariableWidthHistogram": "histogram",
}


def upgrade(estimator: str, state: dict[str, Any]) -> dict[str, Any]:
    """Bring a pickled estimator's state to the current format."""
    state = dict(state)
    if (stored := state.pop("_format", 0)) > FORMAT:
        raise ValueError(
            f"This {estimator} was saved in format {stored} by a newer release of "
            f"skmixture; this one reads up to format {FORMAT}. Upgrade skmixture."
        )
    if "n_features_in_" in state:  # it was fitted
        for version in range(stored, FORMAT):
            steps = import_module(f"{__name__}.{_MODULES[estimator]}")
            state = getattr(steps, f"from_format_{version}")(state)
    return state
