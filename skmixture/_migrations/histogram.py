"""Earlier formats of `VariableWidthHistogram`."""

from typing import Any

from skmixture._migrations.parts import with_model


def from_format_0(state: dict[str, Any]) -> dict[str, Any]:
    """Keep numbering the bins, so that no code changes its meaning."""
    model = {
        "__kind__": "Histograms",
        "edges": tuple(state["bin_edges_"]),
        "densities": tuple(state["densities_"]),
        "code_edges": tuple(state["bin_edges_"]),
        "background_weight": state["background_weight_"],
    }
    return with_model(state, model) | {"strategy": "density"}
