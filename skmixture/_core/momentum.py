"""Nesterov's momentum for fixed-point iterations on counts, such as EM.

Overlapping components make EM crawl; momentum takes about the square root of its
passes. It restarts when the objective falls (O'Donoghue and Candès 2015).
"""

import numpy as np

FLOOR = 0.1  # extrapolation leaves a count at least this fraction of its new value
_NOISE = 1e-6  # float32's relative error in an objective
_PLAIN_STEPS = 2  # before momentum sets in


class Momentum:
    """Follow an objective, to tell how far to extrapolate and when to stop."""

    def __init__(self, threshold: float, window: int) -> None:
        self.threshold, self.window = threshold, window
        self.objectives: list[float] = []
        self.run = 0

    @property
    def stalled(self) -> bool:
        """Whether the last `window` passes moved less than the threshold, on average.

        A fall counts too: leaving out lowers the objective of an overfitted start.
        """
        if len(self.objectives) <= self.window:
            return False
        change = self.objectives[-1] - self.objectives[-1 - self.window]
        return abs(change) <= self.threshold * self.window

    def step(self, objective: float, *, restart: bool = False) -> float:
        """Record a pass, and return the coefficient with which to `extrapolate` it."""
        last = self.objectives[-1] if self.objectives else np.inf
        self.objectives.append(objective)
        fell = objective < last - _NOISE * abs(objective)
        self.run = 0 if restart or fell else self.run + 1
        return max(self.run - _PLAIN_STEPS, 0) / (self.run + 1)


def extrapolate(new: np.ndarray, old: np.ndarray, coefficient: float) -> np.ndarray:
    """Go on from `new` in the direction away from `old`, staying positive."""
    ahead = new - old
    ahead *= coefficient
    ahead += new
    return np.maximum(ahead, FLOOR * new, out=ahead)
