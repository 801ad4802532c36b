"""Earlier formats of `CoinMixtureEstimator`."""

from typing import Any

import numpy as np

from skmixture._migrations.parts import with_model


def from_format_0(state: dict[str, Any]) -> dict[str, Any]:
    """Make the prior an ensemble of one, which answers as it did."""
    ranges, masses = state["bias_ranges_"].T, state["weights_"]
    left, right = np.arctan2(np.sqrt(ranges), np.sqrt(1 - ranges))
    is_atom = left == right
    edges = np.unique(np.r_[0, left, right, np.pi / 2])
    cells = np.zeros(len(edges) - 1)
    cells[np.searchsorted(edges, left[~is_atom])] = masses[~is_atom]
    ensemble = {
        "__kind__": "Ensemble",
        "weights": np.ones(1),
        "edges": edges,
        "cell_masses": cells[None],
        "atoms": left[is_atom],
        "atom_masses": masses[None, is_atom],
        "errors": np.zeros(is_atom.sum()),
    }
    even, weight = np.linspace(0, np.pi / 2, 65), state["background_weight_"]
    emission = {"__kind__": "Binomial", "trials": state["input"] == "trials"}
    if state["n_features_in_"] > 2:
        emission = {"__kind__": "Segment", "components": state["components_"]}
    model = {
        "__kind__": "Rates",
        "emission": emission,
        "prior": {
            "__kind__": "SharedPrior",
            "estimate": np.array([left, right, masses]),
            "ensemble": ensemble,
            "background": np.array([even[:-1], even[1:], np.full(64, weight / 64)]),
            "margins": state.pop("_doubts"),
        },
        # The background's weight was 0.02 x + x**3, for x = 1 / (n_coins + 1).
        "n_coins": 1 / np.roots([1, 0, 0.02, -weight]).real.max() - 1,
        "family": state["family_"],
        "optimality_gap": state["optimality_gap_"],
        "n_iter": state["n_iter_"],
        "converged": state["converged_"],
    }
    del state["_pieces"]
    return with_model(state, model)
