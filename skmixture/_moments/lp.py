"""The one door to OR-Tools."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

# GLOP's scaling and presolve blow up the near-zero entries of polynomial rows and
# then find no solution, so callers scale their own rows to order 1.
_GLOP_SETTINGS = "use_scaling: false use_preprocessing: false"


class LinearProgramSolution(NamedTuple):
    """An optimal vertex and its cost."""

    values: np.ndarray
    objective: float


def solve_linear_program(
    cost: ArrayLike,
    matrix: np.ndarray | sparse.sparray | sparse.spmatrix,
    row_lower: ArrayLike,
    row_upper: ArrayLike,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = np.inf,
    *,
    dual_simplex: bool = False,
) -> LinearProgramSolution:
    """Minimise ``cost @ x`` over ``row_lower <= matrix @ x <= row_upper``.

    Parameters
    ----------
    cost : array-like of shape (n_variables,)
    matrix : ndarray or sparse matrix of shape (n_rows, n_variables)
        Entries should be of order 1 or less: the solver does not rescale them.
    row_lower, row_upper : float or array-like of shape (n_rows,)
        Equal for an equation, infinite for no bound.
    lower, upper : float or array-like of shape (n_variables,)
        Bounds on ``x``.
    dual_simplex : bool
        Use the dual simplex method in place of the primal one.

    Raises
    ------
    RuntimeError
        If the solver ends without an optimum.
    """
    # OR-Tools is slow to load, and cannot share a process with some highspy builds.
    from ortools.linear_solver.python import model_builder_helper as ortools

    def filled(values: ArrayLike, size: int) -> Any:  # OR-Tools' stubs fit no array
        return np.full(size, values, dtype=np.float64)

    n_rows, n_variables = matrix.shape
    model = ortools.ModelBuilderHelper()
    model.fill_model_from_sparse_data(
        filled(lower, n_variables),
        filled(upper, n_variables),
        filled(cost, n_variables),
        filled(row_lower, n_rows),
        filled(row_upper, n_rows),
        sparse.csr_matrix(matrix, dtype=np.float64),
    )
    solver = ortools.ModelSolverHelper("glop")
    solver.set_solver_specific_parameters(
        f"{_GLOP_SETTINGS} use_dual_simplex: {str(dual_simplex).lower()}"
    )
    solver.solve(model)
    if solver.status() != ortools.SolveStatus.OPTIMAL:
        raise RuntimeError(
            f"A linear programme of {n_rows} rows and {n_variables} variables ended "
            f"with status {solver.status().name}. solver='auto' needs no such "
            "programme."
        )
    values = np.asarray(solver.variable_values())
    return LinearProgramSolution(values, solver.objective_value())
