"""Let the data choose between spikes, Beta bumps and a spline.

The NPMLE is spiky whatever the truth, so it serves only as a guide: its atoms,
clustered, start each fit, and its likelihood is a ceiling that rules out shapes
before they are fitted. Each shape pays for its parameters, and those that end
close to the best are averaged.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from skmixture._coins.bumps import Bumps, fit_bumps, make_bumps
from skmixture._coins.npmle import candidate_angles, maximise_likelihood
from skmixture._coins.prior import Prior, blend
from skmixture._coins.spline import fit_spline
from skmixture._coins.tallies import (
    RIGHT_ANGLE,
    Tallies,
    likelihood_factors,
    pool,
    relative_likelihood,
)

_MAX_ROWS = 3000
_MAX_SPIKES = 64
_MAX_BUMPS = 12
# Added to each family's count of parameters. A flexible family can often imitate
# spikes with one parameter fewer, and is then much further from them than they
# would be from it.
_HANDICAPS = {
    "beta": 0.0,
    "spikes": 0.0,
    "equal bumps": 0.5,
    "bumps": 0.5,
    "spikes and slab": 1.5,
    "spline": 0.3,
}
# Shapes within this many nats of the best are averaged, with softened odds.
_WINDOW = 4.0
_TEMPERATURE = 1.5


class Effort(NamedTuple):
    """When to stop fitting a shape, and whether to print it."""

    tol: float
    max_iter: int
    verbose: bool = False


class Selection(NamedTuple):
    """The chosen prior, the family that weighs most in it, and how its fit ended."""

    prior: Prior
    family: str
    n_iter: int
    converged: bool


def select_prior(
    tallies: Tallies, n_cells: int, effort: Effort, allow_spikes: bool
) -> Selection:
    """Fit each family of shapes that could win, and average the best."""
    search = _Search(tallies, effort, allow_spikes)
    beta = search.fit_beta()
    search.grow(search.fit_equal_bumps, range(2, _MAX_BUMPS + 1))
    search.grow(search.fit_bumps, range(2, _MAX_BUMPS // 2 + 1))
    if allow_spikes:
        n_spikes = search.prune_spikes()
        search.grow(search.fit_spikes_and_slab, range(1, _MAX_BUMPS + 1))
        if n_spikes > 1:
            search.fit_equal_bumps(n_spikes)
    search.fit_spline(beta)
    return search.average(n_cells)


def fit_spikes(tallies: Tallies, n_spikes: int, effort: Effort) -> Selection:
    """Maximise the likelihood over at most `n_spikes` spikes."""
    search = _Search(tallies, effort, allow_spikes=True)
    n_spikes = min(n_spikes, len(search.clusters))
    angles, weights, _ = search.clusters[n_spikes - 1]
    starts = [(angles, weights), search.heaviest_atoms(n_spikes)]
    fits = [search.fit("spikes", make_bumps(*start, 0.0)) for start in starts]
    best = max(fits, key=lambda fit: fit.log_likelihood)
    return Selection(blend([(1, best.shape)], 0), "spikes", best.n_iter, best.converged)


class _Candidate(NamedTuple):
    family: str
    shape: Bumps | Prior
    log_likelihood: float
    n_parameters: int
    score: float
    n_iter: int
    converged: bool


class _Search:
    """The shapes fitted so far to one set of coins."""

    def __init__(self, tallies: Tallies, effort: Effort, allow_spikes: bool) -> None:
        self.tallies = tallies = pool(tallies, _MAX_ROWS)
        n_coins = tallies.weights.sum()
        self.tol, self.max_iter = min(effort.tol * n_coins, 0.01), effort.max_iter
        self.verbose = effort.verbose
        self.allow_spikes = allow_spikes
        # Between AIC's 1 and BIC's log(n) / 2, which overcharges for parameters
        # that few flips barely determine.
        self.price = max(2.0, 0.3 * np.log(n_coins))
        self.candidates: list[_Candidate] = []

        grid, most_flips = candidate_angles(tallies, 400)
        resolved = tallies.capped(most_flips)
        self.guide = maximise_likelihood(resolved, grid, max(0.3 / n_coins, 1e-8), 30)
        self.clusters = _cluster(self.guide.angles, self.guide.weights)
        self.width = 0.5 / np.sqrt(np.average(resolved.totals, weights=tallies.weights))
        self.ceiling = np.inf
        if tallies.totals.max() <= most_flips:
            fit = relative_likelihood(likelihood_factors(tallies), self.guide.angles)
            logs = np.log(fit @ self.guide.weights) + self.guide.gap
            self.ceiling = tallies.weights @ logs

    @property
    def best(self) -> _Candidate:
        return max(self.candidates, key=lambda candidate: candidate.score)

    def cost(self, family: str, n_parameters: int) -> float:
        return self.price * (n_parameters + _HANDICAPS[family])

    def could_win(self, family: str, n_parameters: int) -> bool:
        return self.ceiling - self.cost(family, n_parameters) > self.best.score

    def fit(self, family: str, start: Bumps) -> _Candidate:
        tied = family == "equal bumps"
        fit = fit_bumps(self.tallies, start, self.tol, self.max_iter, tied)
        # No coin has the flips to tell a bump this narrow from a spike.
        narrowest = np.log(100 * self.tallies.totals.max())
        sizes = fit.bumps.log_sizes
        sizes[sizes > narrowest] = np.inf if self.allow_spikes else narrowest
        score = fit.log_likelihood - self.cost(family, fit.n_parameters)
        return self.add(_Candidate(family, *fit[:3], score, *fit[3:]))

    def add(self, candidate: _Candidate) -> _Candidate:
        self.candidates.append(candidate)
        if self.verbose:
            print(
                f"{candidate.family}, {candidate.n_parameters} parameters: penalised "
                f"log-likelihood {candidate.score:.1f} after {candidate.n_iter} steps"
            )
        return candidate

    def grow(self, fit: Callable[[int], float | None], sizes: Iterable[int]) -> None:
        """Try ever more components, until two in a row bring nothing."""
        scores = []
        for size in sizes:
            if (score := fit(size)) is None:
                return
            scores.append(score)
            if np.argmax(scores) < len(scores) - 2:
                return

    def bumps_from_clusters(self, n_bumps: int, equal: bool) -> Bumps:
        angles, weights, variances = self.clusters[n_bumps - 1]
        variances = np.full(n_bumps, weights @ variances) if equal else variances
        spreads = np.sqrt(variances + (0.3 * self.width) ** 2)
        angles = np.clip(angles, spreads / 4, RIGHT_ANGLE - spreads / 4)
        return make_bumps(angles, weights, spreads)

    def heaviest_atoms(self, n_atoms: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the guide's heaviest atoms, counting near neighbours as one."""
        angles, weights = self.guide.angles, self.guide.weights
        groups = np.cumsum(np.diff(angles, prepend=angles[0]) > self.width)
        mass = np.bincount(groups, weights)
        top = np.argsort(-mass, kind="stable")[:n_atoms]
        return (np.bincount(groups, weights * angles) / mass)[top], mass[top]

    def fit_beta(self) -> _Candidate:
        return self.fit("beta", self.bumps_from_clusters(1, equal=True))

    def fit_equal_bumps(self, k: int) -> float | None:
        if k > len(self.clusters) or not self.could_win("equal bumps", 2 * k):
            return None
        return self.fit("equal bumps", self.bumps_from_clusters(k, equal=True)).score

    def fit_bumps(self, k: int) -> float | None:
        if k > len(self.clusters) or not self.could_win("bumps", 3 * k - 1):
            return None
        return self.fit("bumps", self.bumps_from_clusters(k, equal=False)).score

    def fit_spikes_and_slab(self, k: int) -> float | None:
        angles, weights = self.heaviest_atoms(k)
        if k > len(angles) or not self.could_win("spikes and slab", 2 * k + 2):
            return None
        centre, _, variance = self.clusters[0]
        start = make_bumps(
            np.r_[angles, centre],
            np.r_[weights, max(1 - weights.sum(), 0.05)],
            np.r_[np.zeros(k), np.sqrt(1.5 * variance)],
        )
        return self.fit("spikes and slab", start).score

    def prune_spikes(self) -> int:
        """Try ever fewer spikes, skipping counts that cannot place. Return the best."""
        ceiling, scores = self.ceiling, {0: -np.inf}
        for k in range(min(len(self.clusters), _MAX_SPIKES), 0, -1):
            is_simpler = 2 * k - 1 < self.best.n_parameters
            needed = self.best.score - _WINDOW * is_simpler
            if ceiling - self.cost("spikes", 2 * k - 1) > needed:
                angles, weights, _ = self.clusters[k - 1]
                fit = self.fit("spikes", make_bumps(angles, weights, 0.0))
                # Allow for a fit that stopped at a poor local maximum.
                ceiling = min(ceiling, fit.log_likelihood + 2 * self.price)
                scores[k] = fit.score
        return max(scores, key=scores.__getitem__)

    def fit_spline(self, beta: _Candidate) -> None:
        assert isinstance(beta.shape, Bumps)
        is_settled = self.ceiling - beta.log_likelihood < 2 * self.price
        if is_settled or beta.shape.is_spike[0]:
            return
        fit = fit_spline(self.tallies, beta.shape, self.tol, self.max_iter)
        score = fit.log_evidence - self.cost("spline", 2)
        self.add(_Candidate("spline", *fit[:2], 2, score, *fit[2:]))

    def average(self, n_cells: int) -> Selection:
        """Average each family's best, but for those both worse and more complex."""
        best = self.best
        ranked = sorted(self.candidates, key=lambda candidate: candidate.score)
        kept = [
            candidate
            for candidate in {each.family: each for each in ranked}.values()
            if candidate.score > best.score - _WINDOW
            and (candidate.n_parameters <= best.n_parameters or best.family == "spline")
        ]
        odds = np.exp([(each.score - best.score) / _TEMPERATURE for each in kept])
        shapes = [each.shape for each in kept]
        prior = blend(list(zip(odds / odds.sum(), shapes, strict=True)), n_cells)
        return Selection(prior, best.family, best.n_iter, best.converged)


def _cluster(angles: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Join neighbouring atoms by Ward's rule.

    Item k - 1 holds the centres, weights and variances of k clusters.
    """
    steps = [np.array([angles, weights, np.zeros(len(angles))])]
    for _ in range(len(angles) - 1):
        angles, weights, variances = steps[-1]
        costs = np.diff(angles) ** 2 / (1 / weights[1:] + 1 / weights[:-1])
        first = costs.argmin()
        pair = slice(first, first + 2)
        mass = weights[pair].sum()
        centre = weights[pair] @ angles[pair] / mass
        variance = (weights[pair] @ variances[pair] + costs[first]) / mass
        steps.append(np.delete(steps[-1], first + 1, axis=1))
        steps[-1][:, first] = centre, mass, variance
    return steps[::-1]
