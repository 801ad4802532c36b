"""The one door to OR-Tools."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

# GLOP's scaling and presolve blow up the near-zero entries of polynomial rows and
# then find no solution, so callers scale their own rows to order 1.
_GLOP_SETTINGS = "use_scaling: false use_preprocessing: false"


def solve_linear_program(
    cost: np.ndarray, matrix: np.ndarray | sparse.sparray, sides: np.ndarray
) -> np.ndarray:
    """Return the x >= 0 with ``matrix @ x = sides`` that minimises ``cost @ x``.

    Entries should be of order 1 or less: the solver does not rescale them.
    """
    # OR-Tools is slow to load, and cannot share a process with some highspy builds.
    from ortools.linear_solver.python import model_builder_helper as ortools

    def filled(values: ArrayLike, size: int) -> Any:  # OR-Tools' stubs fit no array
        return np.full(size, values, dtype=np.float64)

    n_rows, n_variables = matrix.shape
    model = ortools.ModelBuilderHelper()
    model.fill_model_from_sparse_data(
        filled(0, n_variables),
        filled(np.inf, n_variables),
        filled(cost, n_variables),
        filled(sides, n_rows),
        filled(sides, n_rows),
        sparse.csr_matrix(matrix, dtype=np.float64),
    )
    solver = ortools.ModelSolverHelper("glop")
    solver.set_solver_specific_parameters(_GLOP_SETTINGS)
    solver.solve(model)
    if solver.status() != ortools.SolveStatus.OPTIMAL:
        raise RuntimeError(
            f"A linear programme of {n_rows} rows and {n_variables} variables ended "
            f"with status {solver.status().name}. solver='auto' needs no such "
            "programme."
        )
    return np.asarray(solver.variable_values())
