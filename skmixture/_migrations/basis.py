"""Earlier formats of `L1SphericalBasis`."""

from typing import Any

import numpy as np

from skmixture._migrations.parts import with_model


def from_format_0(state: dict[str, Any]) -> dict[str, Any]:
    """Keep only the words that were seen, and the axes that were not cut."""
    vocabulary, kept = np.flatnonzero(state["word_shares_"]), state["n_components_"]
    model = {
        "__kind__": "Basis",
        "axes": np.ascontiguousarray(state["components_"].T[vocabulary, :kept]),
        "shares": state["word_shares_"][vocabulary],
        "vocabulary": vocabulary,
        "n_features": state["n_features_in_"],
        "eigenvalues": state["eigenvalues_"],
        "mean": state["mean_"],
        "distortion": state["distortion_"],
    }
    return with_model(state, model)


def of_mixture(state: dict[str, Any]) -> dict[str, Any]:
    """Read the `basis_` of a mixture, which was upgraded as it was unpickled."""
    return state["basis_"].__getstate__()["_model"]
