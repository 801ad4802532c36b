"""A damped Newton's method for the small smooth problems of coin fitting."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]

# Parameters are logarithms, so a longer step leaves any quadratic model behind.
_LONGEST_STEP = 3.0
# How many times the gain that a step promises may yet come, along a curved ridge.
_HOPE = 15


class Maximum(NamedTuple):
    """Where the search ended, with the value and Hessian there."""

    point: np.ndarray
    value: float
    hessian: np.ndarray
    n_iter: int
    converged: bool


def maximise(
    objective: Objective,
    point: np.ndarray,
    tol: float,
    max_iter: int,
    needed: float = -np.inf,
) -> Maximum:
    """Climb until a step promises less than `tol`, or `needed` is out of reach.

    `objective` returns the value, gradient and Hessian. Curvatures are taken in
    absolute value, so that saddles repel, and are damped after a failed step.
    """
    value, gradient, hessian = objective(point)
    damping, moved = 0.0, True
    history = []
    for n_iter in range(1, max_iter + 1):
        if moved:
            curvatures, axes = np.linalg.eigh(hessian)
            along = gradient @ axes
            curvatures = np.abs(curvatures) + np.abs(along) / _LONGEST_STEP + 1e-12
            history.append(value)
            pace = along @ (along / curvatures)
            if len(history) > 8:
                pace = min(pace, value - history[-8])
            if n_iter > 3 and value + _HOPE * pace < needed:
                return Maximum(point, value, hessian, n_iter, False)
        step = along / (curvatures + damping)
        if step @ along < tol:
            return Maximum(point, value, hessian, n_iter, True)
        trial_point = point + axes @ step
        trial = objective(trial_point)
        moved = trial[0] > value
        if moved:
            point, (value, gradient, hessian) = trial_point, trial
            damping /= 4
        else:
            damping = max(3 * damping, 0.05 * (step @ along) / (step @ step))
    return Maximum(point, value, hessian, max_iter, False)
