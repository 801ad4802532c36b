"""The likelihood machinery of coins, against closed forms and plain twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from skmixture._core.threads import serial_map
from skmixture._rates import betas, npmle, spline
from skmixture._rates.emission import Binomial
from skmixture._rates.ensemble import Ensemble
from skmixture._rates.prior import atomic_prior, blend
from skmixture._rates.shared import SharedPrior
from skmixture._rates.table import Table
from skmixture._rates.tallies import pool, tally, to_angle, to_bias


def draw(biases, totals, rng):
    heads = rng.binomial(totals, biases).astype(float)
    return tally(heads, totals - heads, np.ones(len(heads)))


def posterior(heads, tails, prior, background_weight, threshold=1.0):
    background = np.array(Binomial(False).background(background_weight))
    shared = SharedPrior(np.array(prior), Ensemble.of(prior), background)
    return shared.posterior(Table(heads, tails), serial_map, 0.025, to_angle(threshold))


def check_derivatives(function, point):
    _, gradient, hessian = function(point)
    steps = 1e-5 * np.eye(len(point))
    pairs = [(function(point + step), function(point - step)) for step in steps]
    for order, exact in enumerate([gradient, hessian]):
        numeric = [(up[order] - down[order]) / 2e-5 for up, down in pairs]
        assert_allclose(numeric, exact, atol=1e-6 * np.abs(exact).max())


def test_bump_likelihood_matches_scipy_and_its_own_derivatives():
    rng = np.random.default_rng(0)
    coins = draw(rng.random(200), rng.integers(1, 300, 200), rng)
    point = np.array([0, 0.5, -1, -1, 0.3, 1, -0.5, np.inf, 5])
    offsets = -np.log(special.comb(coins.totals, coins.heads))

    def function(point):
        return betas.log_likelihood(coins, offsets, betas.Betas(*point.reshape(3, 3)))

    rates, sizes = special.expit(point[3:6]), np.exp(point[6:])
    chances = [
        stats.betabinom.pmf(coins.heads, coins.totals, size * rate, size * (1 - rate))
        if size < np.inf
        else stats.binom.pmf(coins.heads, coins.totals, rate)
        for rate, size in zip(rates, sizes, strict=True)
    ]
    expected = coins.weights @ np.log(special.softmax(point[:3]) @ chances)
    assert function(point)[0] == pytest.approx(expected, rel=1e-10)
    check_derivatives(function, point)


def test_a_very_narrow_bump_has_the_likelihood_of_a_spike():
    coins = tally(np.array([3.0, 400]), np.array([7.0, 600]), np.ones(2))
    narrow, spike = (
        betas.log_likelihood(coins, np.zeros(2), betas.Betas(*np.c_[[0, -0.4, size]]))
        for size in (40, np.inf)
    )
    assert narrow[0] == pytest.approx(spike[0], abs=1e-9)


def test_spline_derivatives():
    rng = np.random.default_rng(0)
    likelihood, weights, features = map(rng.random, [(30, 20), 30, (20, 4)])
    check_derivatives(
        lambda x: spline.log_likelihood(likelihood, weights, features, features @ x),
        rng.normal(size=4),
    )


@pytest.mark.parametrize("max_iter", [1, 3, 100])
def test_npmle_gap_bounds_what_an_independent_solver_gains(max_iter):
    rng = np.random.default_rng(1)
    coins = draw(rng.beta(2, 3, 400), rng.integers(5, 40, 400), rng)
    share = coins.weights / coins.weights.sum()

    def chances(biases):
        return stats.binom.pmf(coins.heads[:, None], coins.totals[:, None], biases)

    grid = chances(np.linspace(0, 1, 201))
    rival = optimize.minimize(
        lambda z: (z.sum() - share @ np.log(grid @ z), 1 - share / (grid @ z) @ grid),
        np.full(201, 1 / 201),
        jac=True,
        bounds=[(1e-12, None)] * 201,
    ).x
    fit = npmle.fit_npmle(coins, 2000, 1e-8, max_iter)
    density = chances(to_bias(fit.angles)) @ fit.weights
    assert share @ np.log(grid @ rival / rival.sum() / density) <= fit.gap
    slopes = share / density @ chances(np.linspace(0, 1, 5001))
    assert np.log(slopes.max()) == pytest.approx(fit.gap, rel=0.05, abs=1e-7)
    assert fit.converged == (max_iter == 100) == (fit.gap <= 1e-8)


def test_gap_in_blocks_is_the_gap():
    rng = np.random.default_rng(2)
    coins = draw(rng.beta(20, 30, 3000), rng.integers(5, 3000, 3000), rng)
    candidates, _ = npmle.candidate_angles(coins, 2000)
    fit = npmle.maximise_likelihood(coins, candidates, 0, 2)
    gap = npmle._gap_in_blocks(coins, fit, candidates)
    assert gap == pytest.approx(fit.gap, rel=0.1)


@pytest.mark.parametrize("most", [3, 9])
def test_pooling_is_small_and_keeps_the_distribution_of_rates(most):
    rng = np.random.default_rng(3)
    totals = (10 ** rng.uniform(1, most, 50_000)).astype(int)
    coins = draw(rng.beta(2, 5, 50_000), totals, rng)
    pooled = pool(coins)
    assert len(pooled.weights) < 5000 < len(coins.weights)
    assert pooled.weights.sum() == 50_000
    distance = stats.wasserstein_distance(
        coins.angles, pooled.angles, coins.weights, pooled.weights
    )
    assert distance < 0.002


@pytest.mark.parametrize(("a", "b"), [(2, 5), (0.3, 0.8), (4, 40_000)])
@pytest.mark.parametrize("total", [0, 1, 30, 10**4, 10**9])
def test_posterior_of_a_beta_prior_is_the_conjugate_one(a, b, total):
    beta = betas.Betas(*np.c_[[0, np.log(a / b), np.log(a + b)]])
    prior = blend([(1, beta)], 250)
    heads = np.round(total * stats.beta.ppf([0.1, 0.5, 0.9], a, b))
    exact = stats.beta(a + heads, b + total - heads)
    threshold = exact.median()[1]
    found = posterior(heads, total - heads, prior, 1e-9, threshold)
    evidence = special.betaln(a + heads, b + total - heads) - special.betaln(a, b)
    assert_allclose(found.log_evidence, evidence, atol=0.05 if total > 30 else 2e-3)
    assert np.all(np.abs(found.mean - exact.mean()) < 0.02 * exact.std())
    assert_allclose(exact.cdf(to_bias(found.lower)), 0.025, atol=0.002)
    assert_allclose(exact.sf(to_bias(found.upper)), 0.025, atol=0.002)
    assert_allclose(found.tail, exact.sf(threshold), atol=0.01)


def test_posterior_of_atoms_and_background_matches_its_closed_form():
    biases, weights = np.array([0, 0.25, 0.6, 1]), np.array([0.1, 0.4, 0.3, 0.2])
    prior = atomic_prior(to_angle(biases), weights)
    heads, tails = np.array([[0.0, 5, 3, 9000, 26, 0.5], [0, 0, 9, 1000, 74, 2.25]])
    logs = special.xlogy(heads[:, None], biases)
    logs += special.xlogy(tails[:, None], 1 - biases) + np.log(0.99 * weights)
    background = special.betaln(heads + 0.5, tails + 0.5) + np.log(0.01 / np.pi)
    logs = np.column_stack([logs, background])
    shares = special.softmax(logs, axis=1)
    mean = shares[:, :4] @ biases + shares[:, 4] * (heads + 0.5) / (heads + tails + 1)
    found = posterior(heads, tails, prior, 0.01)
    assert_allclose(found.log_evidence, special.logsumexp(logs, axis=1), atol=1e-4)
    assert_allclose(found.mean, mean, atol=1e-5)
