"""What the steps of several estimators share."""

from typing import Any

import numpy as np

_KEPT = ("n_features_in_", "feature_names_in_")


def with_model(state: dict[str, Any], model: dict[str, Any]) -> dict[str, Any]:
    """Put a model in place of the fitted attributes of format 0."""
    kept = {k: v for k, v in state.items() if not k.endswith("_") or k in _KEPT}
    return kept | {"_model": model}


def multinomials(state: dict[str, Any], used: np.ndarray) -> dict[str, Any]:
    """Read the word counts of format 0's topics or clusters, for those in use."""
    counts = state["word_counts_"].T
    vocabulary = np.flatnonzero(counts.any(axis=1))
    return {
        "__kind__": "Multinomials",
        "counts": np.ascontiguousarray(counts[vocabulary][:, used], np.float32),
        "prior": float(state["topic_word_prior_"]),
        "vocabulary": vocabulary,
        "slots": used,
        "n_features": counts.shape[0],
        "n_components": counts.shape[1],
    }


def history(state: dict[str, Any]) -> dict[str, Any]:
    """Read what format 0 recorded of a fit or a stream."""
    return {
        "__kind__": "History",
        "n_iter": state["n_iter_"],
        "converged": state["converged_"],
        "n_documents": state["n_documents_"],
        "effective_documents": state["effective_documents_"],
        "n_batches": state["n_batch_iter_"],
    }
