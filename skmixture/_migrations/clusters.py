"""Earlier formats of `KSpikeMixtureEstimator`."""

from typing import Any

import numpy as np

from skmixture._migrations import basis, parts


def from_format_0(state: dict[str, Any]) -> dict[str, Any]:
    """Keep the spikes in use and the labels; drop the rows of a young stream."""
    used = np.flatnonzero(state["weights_"])
    n_documents = 1 / state["background_weight_"] - 2
    model = {
        "__kind__": "Clusters",
        "emission": parts.multinomials(state, used)
        | {"__kind__": "DirichletMultinomials", "dispersion": 0.0},
        "mixing": {
            "__kind__": "Categorical",
            "sizes": state["weights_"][used] * n_documents,
        },
        "basis": basis.of_mixture(state),
        "history": parts.history(state),
        "word_size": state["word_size_"],
        "phrases": {
            "__kind__": "WordWeights",
            "columns": np.zeros(0, int),
            "weights": np.zeros(0),
        },
    }
    labels = {"labels_": state["labels_"]} if "labels_" in state else {}
    return parts.with_model(state, model) | labels
