"""Let the data choose between spikes, Beta mixtures and a spline.

The NPMLE is spiky whatever the truth, so it serves only as a guide: its atoms,
clustered, start each fit, and its likelihood is a ceiling that rules out shapes
before they are fitted. Each shape pays for its parameters, and those that end
close to the best are averaged.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skmixture._rates.betas import (
    MAX_LOG_ODDS,
    Betas,
    fit_betas,
    log_likelihood,
    make_betas,
)
from skmixture._rates.ensemble import Ensemble
from skmixture._rates.laplace import draw_ensemble
from skmixture._rates.npmle import Npmle, candidate_angles, maximise_likelihood
from skmixture._rates.prior import Prior, blend
from skmixture._rates.spline import SplineFit, fit_spline
from skmixture._rates.tallies import (
    RIGHT_ANGLE,
    Tallies,
    likelihood_factors,
    pool,
    relative_likelihood,
    spread_sample,
)

_MAX_SPIKES = 64
_MAX_BETAS = 12
_N_WITNESSES = 1000
_TIED = ("equal bumps", "spikes")
# Shapes within this many nats of the best are averaged.
_WINDOW = 4.0
# Shapes within this many count in the uncertainty.
_DOUBTED = 6.0


class Effort(NamedTuple):
    """When to stop fitting a shape, and whether to print it."""

    tol: float
    max_iter: int
    verbose: bool = False


class Selection(NamedTuple):
    """The chosen prior, the family that weighs most in it, and how its fit ended.

    `ensemble` holds the other priors that the coins allow, if the solver knows them.
    """

    prior: Prior
    family: str
    n_iter: int
    converged: bool
    ensemble: Ensemble | None = None


def penalty(n_coins: float) -> float:
    """Return the nats that a parameter must gain.

    It lies between AIC's 1 and BIC's log(n) / 2, which overcharges for parameters
    that few flips barely determine.
    """
    return max(2.0, 0.3 * np.log(n_coins))


def caution(n_coins: float) -> float:
    """Return the further nats that an estimate must gain, to be anything but a Beta.

    A wrong choice costs a few nats in all, which is much for each of a few coins.
    """
    return 6 / (1 + (n_coins / 2000) ** 2)


def rough_npmle(tallies: Tallies) -> tuple[Npmle, float, float]:
    """Return an NPMLE, the width that it resolves, and a ceiling on all fits."""
    grid, most_flips = candidate_angles(tallies, 400)
    resolved, n_coins = tallies.capped(most_flips), tallies.weights.sum()
    fit = maximise_likelihood(resolved, grid, max(0.3 / n_coins, 1e-8), 30)
    width = 0.5 / np.sqrt(np.average(resolved.totals, weights=tallies.weights))
    if tallies.totals.max() > most_flips:
        return fit, width, np.inf
    density = relative_likelihood(likelihood_factors(tallies), fit.angles) @ fit.weights
    return fit, width, tallies.weights @ (np.log(density) + fit.gap)


def select_prior(
    tallies: Tallies, n_cells: int, effort: Effort, allow_spikes: bool
) -> Selection:
    """Fit each family of shapes that could win, and average the best."""
    search = _Search(tallies, effort, allow_spikes)
    if allow_spikes and not np.any(tallies.heads * tallies.tails):
        # No coin shows both sides, and the best Beta would be two spikes in disguise.
        search.fit_spikes(1 if tallies.totals.max() <= 1 else 2)
        return search.average(n_cells)
    search.fit_spline(search.fit_beta())
    search.grow(search.fit_equal_betas, range(2, _MAX_BETAS + 1))
    search.grow(search.fit_betas, range(2, _MAX_BETAS // 2 + 1))
    if allow_spikes:
        search.prune_spikes()
        if search.best.family == "spikes":  # or are they narrow betas?
            search.fit_equal_betas((search.best.n_parameters + 1) // 2)
        search.grow(search.fit_spikes_and_slab, range(1, _MAX_BETAS + 1))
        search.fit_point_null()
    return search.average(n_cells)


def fit_spikes(tallies: Tallies, n_spikes: int, effort: Effort) -> Selection:
    """Maximise the likelihood over at most `n_spikes` spikes."""
    best = _Search(tallies, effort, allow_spikes=True).fit_spikes(n_spikes)
    assert isinstance(best.shape, Betas)
    return Selection(blend([(1, best.shape)], 0), "spikes", best.n_iter, best.converged)


class _Candidate(NamedTuple):
    family: str
    shape: Betas | SplineFit
    log_likelihood: float
    n_parameters: int
    score: float
    n_iter: int
    converged: bool


class _Search:
    """The shapes fitted so far to one set of coins."""

    def __init__(self, tallies: Tallies, effort: Effort, allow_spikes: bool) -> None:
        self.tallies = pool(tallies)
        self.witnesses = None
        if self.tallies is not tallies:
            self.witnesses = spread_sample(tallies, _N_WITNESSES)
        tallies = self.tallies
        n_coins = tallies.weights.sum()
        # Shapes are compared on their totals, so fit them to a hundredth of a nat.
        self.tol = np.clip(0.01, effort.tol * n_coins / 1000, effort.tol * n_coins)
        self.max_iter = effort.max_iter
        self.verbose = effort.verbose
        self.allow_spikes = allow_spikes
        self.penalty, self.caution = penalty(n_coins), caution(n_coins)
        self.candidates: list[_Candidate] = []

        self.guide, self.width, self.ceiling = rough_npmle(tallies)
        self.clusters = _cluster(self.guide.angles, self.guide.weights)

    @property
    def best(self) -> _Candidate:
        return max(self.candidates, key=self.merit)

    def merit(self, candidate: _Candidate) -> float:
        """Return a shape's score as an estimate, rather than as one possibility."""
        return candidate.score - self.caution * (candidate.family != "beta")

    @property
    def doubted(self) -> float:
        """The score that a shape needs, to count in the uncertainty."""
        return max(candidate.score for candidate in self.candidates) - _DOUBTED

    def bar(self, family: str, n_parameters: int) -> float:
        """Return the score that a shape needs, to count in the average.

        Beside a Beta it must win. Beside another shape, it must win if it is the
        more complex, unless it is spikes, which betas may only be imitating.
        """
        best = self.best
        is_rival = best.family != "beta" and (
            n_parameters <= best.n_parameters
            or best.family == "spline"
            or (family == "spikes" and best.family != "spikes")
        )
        return self.merit(best) - _WINDOW * is_rival + self.caution * (family != "beta")

    def needed(self, family: str, n_parameters: int) -> float:
        """Return the log-likelihood that a shape needs, to count."""
        return self.bar(family, n_parameters) + self.penalty * n_parameters

    def attempt(
        self, family: str, n_parameters: int, start: Callable[[], Betas]
    ) -> _Candidate | None:
        """Fit a shape, unless the ceiling shows that it cannot count."""
        needed = self.needed(family, n_parameters)
        if self.ceiling <= needed:
            return None
        return self.fit(family, start(), needed - _WINDOW)

    def fit(self, family: str, start: Betas, needed: float = -np.inf) -> _Candidate:
        tied = family == "equal bumps"
        fit = fit_betas(self.tallies, start, self.tol, self.max_iter, tied, needed)
        # No coin has the flips to tell a bump this narrow from a spike.
        narrowest = np.log(100 * self.tallies.totals.max())
        sizes = fit.betas.log_sizes
        sizes[sizes > narrowest] = np.inf if self.allow_spikes else narrowest
        # A spike at 0 or 1 has no place to pay for.
        at_ends = np.sum(np.isinf(sizes) & (np.abs(fit.betas.log_odds) >= MAX_LOG_ODDS))
        score = fit.log_likelihood - self.penalty * (fit.n_parameters - at_ends)
        candidate = _Candidate(family, *fit[:3], score, *fit[3:])
        if fit.log_likelihood > needed > -np.inf and self.is_refuted(fit.betas):
            candidate = candidate._replace(log_likelihood=-np.inf, score=-np.inf)
        return self.add(candidate)

    def is_refuted(self, betas: Betas) -> bool:
        """Tell whether unpooled coins clearly prefer the best betas so far.

        A comb of spikes can suit pooled coins, which are blurred, and miss the real
        ones. The true shape loses by 10 nats less than once in e**10 times.
        """
        if self.witnesses is None:
            return False
        rivals = [each for each in self.candidates if isinstance(each.shape, Betas)]
        rival = max(rivals, key=lambda each: each.score).shape
        assert isinstance(rival, Betas)
        ours, theirs = (
            log_likelihood(self.witnesses, np.zeros(_N_WITNESSES), shape)[0]
            for shape in (betas, rival)
        )
        return ours < theirs - 10

    def add(self, candidate: _Candidate) -> _Candidate:
        self.candidates.append(candidate)
        if self.verbose:
            print(
                f"{candidate.family}, {candidate.n_parameters} parameters: penalised "
                f"log-likelihood {candidate.score:.1f} after {candidate.n_iter} steps"
            )
        return candidate

    def grow(
        self, fit: Callable[[int], _Candidate | None], sizes: Iterable[int]
    ) -> None:
        """Try ever more components, until two in a row bring nothing."""
        scores = []
        for size in sizes:
            if size > len(self.clusters) or (candidate := fit(size)) is None:
                return
            scores.append(candidate.score)
            if np.argmax(scores) < len(scores) - 2:
                return

    def betas_from_clusters(self, n_betas: int, equal: bool) -> Betas:
        angles, weights, variances = self.clusters[n_betas - 1]
        variances = np.full(n_betas, weights @ variances) if equal else variances
        spreads = np.sqrt(variances + (0.3 * self.width) ** 2)
        angles = np.clip(angles, spreads / 4, RIGHT_ANGLE - spreads / 4)
        return make_betas(angles, weights, spreads)

    def heaviest_atoms(self, n_atoms: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the guide's heaviest atoms, counting near neighbours as one."""
        angles, weights = self.guide.angles, self.guide.weights
        groups = np.cumsum(np.diff(angles, prepend=angles[0]) > self.width)
        mass = np.bincount(groups, weights)
        top = np.argsort(-mass, kind="stable")[:n_atoms]
        return (np.bincount(groups, weights * angles) / mass)[top], mass[top]

    def fit_beta(self) -> _Candidate:
        return self.fit("beta", self.betas_from_clusters(1, equal=True))

    def fit_spikes(self, k: int) -> _Candidate:
        k = min(k, len(self.clusters))
        starts = [tuple(self.clusters[k - 1][:2]), self.heaviest_atoms(k)]
        fits = [self.fit("spikes", make_betas(a, w, 0.0)) for a, w in starts]
        return max(fits, key=lambda fit: fit.log_likelihood)

    def fit_equal_betas(self, k: int) -> _Candidate | None:
        if k == 1:  # that is the Beta
            return None
        start = partial(self.betas_from_clusters, k, equal=True)
        return self.attempt("equal bumps", 2 * k, start)

    def fit_betas(self, k: int) -> _Candidate | None:
        start = partial(self.betas_from_clusters, k, equal=False)
        return self.attempt("bumps", 3 * k - 1, start)

    def spikes_and_slab(self, k: int) -> Betas:
        angles, weights = self.heaviest_atoms(k)
        centre, _, variance = self.clusters[0]
        return make_betas(
            np.r_[angles, centre],
            np.r_[weights, max(1 - weights.sum(), 0.05)],
            np.r_[0 * angles, np.sqrt(1.5 * variance + (0.3 * self.width) ** 2)],
        )

    def fit_spikes_and_slab(self, k: int) -> _Candidate | None:
        start = partial(self.spikes_and_slab, k)
        return self.attempt("spikes and slab", 2 * k + 2, start)

    def needed_to_doubt(self, n_parameters: int) -> float:
        """Return the log-likelihood that a shape needs, to count in the uncertainty."""
        return self.doubted + self.penalty * n_parameters

    def fit_point_null(self) -> None:
        """Fit one spike and a slab even if it cannot win: decisions hinge on it."""
        needed = self.needed_to_doubt(4)
        is_new = all(each.family != "spikes and slab" for each in self.candidates)
        if is_new and self.ceiling > needed:
            self.fit("spikes and slab", self.spikes_and_slab(1), needed)

    def prune_spikes(self) -> None:
        """Try ever fewer spikes; what more spikes could not reach, fewer cannot."""
        ceiling = self.ceiling
        for k in range(min(len(self.clusters), _MAX_SPIKES), 0, -1):
            if ceiling > self.needed_to_doubt(2 * k - 1):
                angles, weights, _ = self.clusters[k - 1]
                lowest = self.needed_to_doubt(1)
                fit = self.fit("spikes", make_betas(angles, weights, 0.0), lowest)
                # Allow for a fit that stopped at a poor local maximum.
                ceiling = min(ceiling, fit.log_likelihood + 2 * self.penalty)

    def fit_spline(self, beta: _Candidate) -> None:
        assert isinstance(beta.shape, Betas)
        is_settled = (
            self.ceiling - beta.log_likelihood < 2 * self.penalty + self.caution
        )
        if is_settled or beta.shape.is_spike[0]:
            return
        fit = fit_spline(
            self.tallies, beta.shape, beta.log_likelihood, self.tol, self.max_iter
        )
        score = fit.log_evidence - 2 * self.penalty
        self.add(_Candidate("spline", fit, fit.log_evidence, 2, score, *fit[2:4]))

    def average(self, n_cells: int) -> Selection:
        """Average each family's best, but for those both worse and more complex."""
        best = self.best
        ranked = sorted(self.candidates, key=lambda candidate: candidate.score)
        leaders = {each.family: each for each in ranked}.values()
        kept = [
            c
            for c in leaders
            if c is best or c.score >= self.bar(c.family, c.n_parameters)
        ]
        parts = [
            (weight, c.shape.prior if isinstance(c.shape, SplineFit) else c.shape)
            for weight, c in zip(
                softmax(list(map(self.merit, kept))), kept, strict=True
            )
        ]
        # One spike is a hypothesis of its own, whatever more spikes would gain.
        distinct = {(c.family, c.n_parameters == 1): c for c in ranked}.values()
        rivals = [c for c in distinct if c.score >= self.doubted]
        ensemble = draw_ensemble(
            self.tallies,
            [(c.score, c.shape, c.family in _TIED) for c in rivals],
            n_cells,
            self.max_iter,
        )
        prior = blend(parts, n_cells)
        return Selection(prior, best.family, best.n_iter, best.converged, ensemble)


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
