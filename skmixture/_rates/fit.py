"""From counts to a model of rates."""

import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import corpus_in_memory
from skmixture._rates import segment
from skmixture._rates.emission import Binomial, Poisson, Segment
from skmixture._rates.ensemble import Ensemble
from skmixture._rates.laplace import atom_errors
from skmixture._rates.model import Rates
from skmixture._rates.moment_solvers import (
    bernstein_prior,
    empirical_prior,
    moment_prior,
)
from skmixture._rates.npmle import fit_npmle
from skmixture._rates.prior import atomic_prior, background_weight, moved
from skmixture._rates.select import (
    Effort,
    Selection,
    fit_spikes,
    rough_npmle,
    select_prior,
)
from skmixture._rates.shape import ConditionalFit, fit_conditional, follows_trials
from skmixture._rates.shared import SharedPrior
from skmixture._rates.table import Table, canonical_table, tally_table
from skmixture._rates.tallies import Tallies, best_log_likelihood, pool_by_totals


class Options(NamedTuple):
    """The estimator's parameters, as a fit needs them."""

    solver: str
    n_spikes: int | None
    aperture: int | None
    epsilon: float
    by_trials: bool
    effort: Effort

    @property
    def n_cells(self) -> int:
        return int(np.clip(np.ceil(0.5 / self.epsilon), 16, 2048))

    @property
    def is_searched(self) -> bool:
        """Whether the data choose the prior's shape, and so may also move it."""
        return self.solver in ("auto", "smooth") and not (
            self.n_spikes or self.aperture
        )


def fit_coins(
    emission: Binomial | Poisson,
    table: Table,
    weights: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Rates:
    """Learn one prior for all rows, or one that follows their columns and trials."""
    tallies = tally_table(table, weights, options.aperture, rng)
    settings = options.by_trials, options.n_cells, options.effort
    if table.columns:
        table, weights = canonical_table(table, weights)
        found = fit_conditional(table, weights, *settings)
        return _conditional_model(emission, found)
    pooled = (tallies.weights @ tallies.heads) / (tallies.weights @ tallies.totals)
    if not (
        options.by_trials and options.is_searched and follows_trials(tallies, pooled)
    ):
        return _fit_shared(emission, tallies, options)
    heads, tails, weights = pool_by_totals(tallies)
    found = fit_conditional(Table(heads, tails), weights, *settings)
    # Shifting and scaling a few Betas may still do worse than one prior of free shape.
    heads, tails, weights = found.judged
    best = weights @ best_log_likelihood(heads, tails)
    if found.score <= best + rough_npmle(found.judged)[2]:
        model = _fit_shared(emission, tallies, options)
        rival = model.prior.log_evidence(Table(heads, tails), thread_map)
        if found.score <= weights @ rival:
            return model
    return _conditional_model(emission, found)


def fit_documents(
    counts: sparse.csr_array,
    weights: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Rates:
    """Find the segment on which documents lie, and the prior of their places on it."""
    corpus = corpus_in_memory(counts, weights, options.aperture, rng, thread_map)
    line = segment.find_line(corpus, options.epsilon, rng)
    tallies = segment.flip_words(corpus, line)
    coins = _fit_shared(Binomial(False), tallies, options)
    prior = coins.prior
    assert isinstance(prior, SharedPrior)
    ends = segment.end_biases(corpus, line, prior.marginal)
    place = partial(segment.place_on_segment, ends)
    estimate = np.array(moved(prior.marginal, place))
    return replace(
        coins,
        emission=Segment(
            segment.end_distributions(corpus, line, ends, counts.shape[1])
        ),
        prior=replace(prior, estimate=estimate, ensemble=prior.ensemble.moved(place)),
    )


def _conditional_model(emission: Binomial | Poisson, found: ConditionalFit) -> Rates:
    prior = found.prior
    family = "beta" if prior.shape.shape[2] == 1 else "bumps"
    return Rates(emission, prior, prior.n_coins, family, None, *found[3:])


def _fit_shared(
    emission: Binomial | Poisson, tallies: Tallies, options: Options
) -> Rates:
    if tallies.totals.max() <= 1 and not np.any(tallies.heads * tallies.tails):
        warnings.warn(
            "No row has a pair of flips, so only the mean was fitted: nothing "
            "more can be learned from single flips.",
            stacklevel=5,
        )
    (estimate, family, n_iter, converged, ensemble), gap = _solve(tallies, options)
    ensemble = ensemble or Ensemble.of(estimate, atom_errors(tallies, estimate))
    n_coins = float(tallies.weights.sum())
    background = np.array(emission.background(background_weight(n_coins)))
    prior = SharedPrior(np.array(estimate), ensemble, background)
    return Rates(emission, prior, n_coins, family, gap, n_iter, converged)


def _solve(tallies: Tallies, options: Options) -> tuple[Selection, float | None]:
    """Run the named solver; the NPMLE also gives its optimality gap."""
    solver, n_spikes, *_, effort = options
    n_cells = options.n_cells
    if solver == "auto" and n_spikes:
        return fit_spikes(tallies, n_spikes, effort), None
    if solver in ("auto", "smooth"):
        return select_prior(tallies, n_cells, effort, solver == "auto"), None
    if solver == "npmle":
        return _solve_npmle(tallies, n_cells, effort)
    if solver == "empirical":
        prior = empirical_prior(tallies, n_cells)
    elif n_spikes:
        prior = moment_prior(tallies, n_spikes)
    else:
        prior = bernstein_prior(tallies, n_cells)
    return Selection(prior, "spikes", 1, True), None


def _solve_npmle(
    tallies: Tallies, n_cells: int, effort: Effort
) -> tuple[Selection, float]:
    found = fit_npmle(tallies, min(8 * n_cells, 6000), effort.tol, effort.max_iter)
    if found.converged and found.gap > max(effort.tol, 0.1):
        warnings.warn(
            f"The optimality gap is {found.gap:.3g}: these coins have more distinct "
            "rates than solver='npmle' resolves. Use solver='auto'.",
            ConvergenceWarning,
            stacklevel=7,
        )
    prior = atomic_prior(found.angles, found.weights)
    return Selection(prior, "spikes", found.n_iter, found.converged), found.gap
