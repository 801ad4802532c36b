"""Earlier formats of `SnapshotMixtureEstimator`."""

from typing import Any

import numpy as np

from skmixture._migrations import basis
from skmixture._migrations.parts import history, multinomials, with_model

_EXACT = 1e4  # the precision of a Dirichlet that stands for an atom


def from_format_0(state: dict[str, Any]) -> dict[str, Any]:
    """Keep the atoms and their background, and make of them the prior of any update."""
    used = np.flatnonzero(state["word_counts_"].any(axis=1))
    measure, background = state["mixing_measure_"], state["background_weight_"]
    atoms, mean = (
        np.maximum(state["atom_topics_"][:, used], 1e-6),
        state["weights_"][used],
    )
    model = {
        "__kind__": "AtomsAndBackground",
        "background": state["concentration_"],
        "slack": 0.5 * (state["n_components_"] > 6),
        "emission": multinomials(state, used),
        "prior": {
            "__kind__": "DirichletMixture",
            "alphas": np.vstack([state["concentration_"][used], _EXACT * atoms]),
            "weights": np.append(background, (1 - background) * measure.weights),
        },
        "mean": mean / mean.sum(),
        "word_size": state["word_size_"],
        "epsilon": state["epsilon"],
        "basis": basis.of_mixture(state),
        "history": history(state),
        "atoms": {
            "__kind__": "Atoms",
            "coordinates": measure.coordinates,
            "in_basis": bool(np.any(measure.components <= 0)),
            "proportions": state["atom_topics_"],
            "weights": measure.weights,
        },
    }
    return with_model(state, model)
