"""Earlier formats of `VariableWidthHistogram`."""

from typing import Any

from skmixture._migrations.parts import with_model


def from_format_0(state: dict[str, Any]) -> dict[str, Any]:
    """Keep the bins as they were, so that no code changes its meaning."""
    model = {
        "__kind__": "Histograms",
        "edges": tuple(state["bin_edges_"]),
        "densities": tuple(state["densities_"]),
        "background_weight": state["background_weight_"],
    }
    return with_model(state, model)
