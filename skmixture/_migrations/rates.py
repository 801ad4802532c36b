"""Earlier formats of `CoinMixtureEstimator`."""

from typing import Any

import numpy as np

from skmixture._migrations.parts import with_model


def from_format_0(state: dict[str, Any]) -> dict[str, Any]:
    """Gather the prior, in angles, and the ends into one model."""
    ranges = state["bias_ranges_"].T
    angles = np.arctan2(np.sqrt(ranges), np.sqrt(1 - ranges))
    prior = {
        "__kind__": "BiasPrior",
        "pieces": np.vstack([angles, state["weights_"]]),
        "standard_errors": state.pop("_doubts"),
        "background_weight": state["background_weight_"],
    }
    del state["_pieces"]
    model = {
        "__kind__": "Rates",
        "emission": {"__kind__": "Flips", "ends": state["components_"]},
        "prior": prior,
        "family": state["family_"],
        "optimality_gap": state["optimality_gap_"],
        "n_iter": state["n_iter_"],
        "converged": state["converged_"],
    }
    return with_model(state, model)
