"""One prior for all rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from skmixture._core.persist import Value
from skmixture._core.threads import ThreadMap
from skmixture._rates import posterior
from skmixture._rates.ensemble import Ensemble, Pieces
from skmixture._rates.laplace import EXACT
from skmixture._rates.posterior import Likelihoods, Posterior
from skmixture._rates.prior import Prior
from skmixture._rates.segment import log_likelihood_along
from skmixture._rates.table import Documents, Table
from skmixture._rates.tallies import RIGHT_ANGLE, distinct_pairs

# Naming a threshold makes it this many times likelier that a spike lies exactly there.
NAMED_ODDS = 20.0
# Members this close in L1 give their mean's posteriors, to about the square of it.
_AGREED = 0.05
_RUN = 2048

Rows = Table | Documents


@dataclass(frozen=True, eq=False)
class SharedPrior(Value):
    """The best estimate of the prior, and the `ensemble` of all that the data allow.

    `estimate` and `background` are the three rows of a `Prior`. Scores are likelihoods
    under the estimate, and posteriors are averaged over the ensemble. Only a model of
    format 0 has `margins`: standard errors by which its atoms widen intervals alone.
    """

    estimate: np.ndarray
    ensemble: Ensemble
    background: np.ndarray
    margins: np.ndarray | None = None

    is_group = ()
    by_trials = False

    @property
    def marginal(self) -> Prior:
        return Prior(*self.estimate)

    @cached_property
    def _best(self) -> Pieces:
        return Ensemble.of(self.marginal).pieces(Prior(*self.background))

    @cached_property
    def _all(self) -> Pieces:
        return self.ensemble.pieces(Prior(*self.background))

    @cached_property
    def _distinct(self) -> Pieces:
        """The ensemble; or only its mean, which is quicker, if the members agree."""
        table, ratios, weights = self._all
        if table[:, 2] @ np.abs(ratios - 1) @ weights > _AGREED:
            return self._all
        return Pieces(table, np.ones((len(table), 1)), np.ones(1))

    def log_evidence(self, rows: Rows, thread_map: ThreadMap) -> np.ndarray:
        """Return each row's log-probability, without its coefficient."""
        return _summarise(rows, self._best, 0.0, RIGHT_ANGLE, thread_map).log_evidence

    def posterior(
        self,
        rows: Rows,
        thread_map: ThreadMap,
        outside: float = 0.0,
        thresholds: np.ndarray | float = RIGHT_ANGLE,
    ) -> Posterior:
        """Summarise each row's posterior, with `outside` beyond each end."""
        found = _summarise(rows, self._distinct, outside, thresholds, thread_map)
        if self.margins is not None and len(self.margins) and outside:
            found = _widened(found, self.ensemble.atoms, -ndtri(outside) * self.margins)
        exact = self.ensemble.weights @ self.ensemble.atom_masses.any(axis=1)
        # Exact spikes stand for their whole family, and at most for all members.
        gain = 1 / max(exact, exact + (1 - exact / EXACT) / NAMED_ODDS)
        return found._replace(null=np.minimum(gain * found.null, 1))

    def draw(
        self, rows: Rows, n_draws: int, rng: np.random.Generator, thread_map: ThreadMap
    ) -> np.ndarray:
        """Draw angles. Rows share each draw's prior, and the places of its atoms."""
        pieces = self._all
        members = rng.choice(len(pieces.weights), n_draws, p=pieces.weights)
        atoms = pieces.table[pieces.table[:, 0] == pieces.table[:, 1]]
        places = rng.normal(atoms[:, 0], atoms[:, 6], (n_draws, len(atoms)))
        angles = rng.random((rows[0].shape[0], n_draws))

        def fill(likelihoods: Likelihoods, run: slice) -> None:
            posterior.draw(likelihoods, pieces, members, places, angles[run])

        _in_runs(fill, rows, pieces, thread_map)
        return np.clip(angles, 0, RIGHT_ANGLE, out=angles)

    def members(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of plausible priors, and their masses between `edges`."""
        each = self.ensemble
        atoms = [
            np.histogram(each.atoms, edges, weights=m)[0] for m in each.atom_masses
        ]
        return each.weights, each.regridded(edges) + atoms


def _widened(found: Posterior, atoms: np.ndarray, margins: np.ndarray) -> Posterior:
    """Extend intervals to the margins of the outermost atoms that they hold."""
    first = np.searchsorted(atoms, found.lower, side="left")
    last = np.searchsorted(atoms, found.upper, side="right") - 1
    below = np.clip(np.take(atoms - margins, first, mode="clip"), 0, found.lower)
    above = np.clip(
        np.take(atoms + margins, last, mode="clip"), found.upper, RIGHT_ANGLE
    )
    lower, upper = np.where(first <= last, [below, above], [found.lower, found.upper])
    return found._replace(lower=lower, upper=upper)


def _in_runs(
    function: Callable[[Likelihoods, slice], None],
    rows: Rows,
    pieces: Pieces,
    thread_map: ThreadMap,
) -> None:
    def call(first: int) -> None:
        run = slice(first, first + _RUN)
        if isinstance(rows, Table):
            function(posterior.of_coins(rows.heads[run], rows.tails[run], pieces), run)
        else:
            logs = log_likelihood_along(rows.counts[run], rows.ends, pieces.table[:, 3])
            function(posterior.of_table(logs), run)

    thread_map(call, range(0, rows[0].shape[0], _RUN))


def _summarise(
    rows: Rows,
    pieces: Pieces,
    outside: float,
    thresholds: np.ndarray | float,
    thread_map: ThreadMap,
) -> Posterior:
    places: np.ndarray | slice = slice(None)
    if isinstance(rows, Table) and not np.ndim(thresholds):
        heads, tails, places = distinct_pairs(rows.heads, rows.tails)
        rows = Table(heads, tails)
    fields = np.empty((rows[0].shape[0], 6))
    each = np.broadcast_to(thresholds, len(fields))

    def fill(likelihoods: Likelihoods, run: slice) -> None:
        fields[run] = posterior.summarise(likelihoods, pieces, outside, each[run])

    _in_runs(fill, rows, pieces, thread_map)
    return Posterior(*fields[places].T)
