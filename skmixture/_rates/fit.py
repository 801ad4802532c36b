"""From counts to a model of rates."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skmixture._core.threads import ThreadMap
from skmixture._data.corpus import corpus_in_memory
from skmixture._rates import segment
from skmixture._rates.columns import tally_columns
from skmixture._rates.doubts import atom_doubts
from skmixture._rates.model import BiasPrior, Flips, Rates
from skmixture._rates.moment_solvers import (
    bernstein_prior,
    empirical_prior,
    moment_prior,
)
from skmixture._rates.npmle import fit_npmle
from skmixture._rates.prior import atomic_prior, background_weight
from skmixture._rates.select import Effort, Selection, fit_spikes, select_prior
from skmixture._rates.tallies import Tallies


class Options(NamedTuple):
    """The estimator's parameters, as a fit needs them."""

    solver: str
    n_spikes: int | None
    aperture: int | None
    epsilon: float
    effort: Effort


def fit(
    counts: sparse.csr_array,
    weights: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    thread_map: ThreadMap,
) -> Rates:
    """Learn the prior of two columns of coins, or of documents on a segment."""
    if on_segment := counts.shape[1] > 2:
        corpus = corpus_in_memory(counts, weights, options.aperture, rng, thread_map)
        line = segment.find_line(corpus, options.epsilon, rng)
        tallies = segment.flip_words(corpus, line)
    else:
        tallies = tally_columns(counts, weights, options.aperture, rng)
    if tallies.totals.max() <= 1 and not np.any(tallies.heads * tallies.tails):
        warnings.warn(
            "No row has a pair of flips, so only the mean was fitted: nothing "
            "more can be learned from single flips.",
            stacklevel=4,
        )
    (prior, family, n_iter, converged), gap = _solve(tallies, options)
    errors, ends = atom_doubts(tallies, prior), np.eye(2)
    if on_segment:
        biases = segment.end_biases(corpus, line, prior)
        ends = segment.end_distributions(corpus, line, biases, counts.shape[1])
        prior, errors = segment.place_on_segment(prior, errors, biases)
    mixing = BiasPrior(
        np.array(prior), errors, background_weight(tallies.weights.sum())
    )
    return Rates(Flips(ends), mixing, family, gap, n_iter, converged)


def _solve(tallies: Tallies, options: Options) -> tuple[Selection, float | None]:
    """Run the named solver; the NPMLE also gives its optimality gap."""
    solver, n_spikes, _, epsilon, effort = options
    n_cells = int(np.clip(np.ceil(0.5 / epsilon), 16, 2048))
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
            stacklevel=6,
        )
    prior = atomic_prior(found.angles, found.weights)
    return Selection(prior, "spikes", found.n_iter, found.converged), found.gap
