"""Progress reports for `verbose`."""

import time


class Progress:
    """Print one line a pass: its number, the objective, and the time left.

    `expected` is the number of passes that a fit usually takes, at most `max_iter`.
    """

    def __init__(self, verbose: int, name: str, expected: int) -> None:
        self.verbose, self.name, self.expected = verbose, name, expected
        self.start, self.done = time.perf_counter(), 0

    def __call__(self, objective: float) -> None:
        self.done += 1
        if self.verbose:
            each = (time.perf_counter() - self.start) / self.done
            left = each * max(self.expected - self.done, 1)
            print(
                f"[{self.name}] pass {self.done}: objective {objective:.5f}, "
                f"about {left:.1f} s left",
                flush=True,
            )
