"""Intervals, tails, draws and discoveries that allow for an uncertain prior."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from skmixture import CoinMixtureEstimator

Rates = partial(CoinMixtureEstimator, input="trials")


def table(rates, trials, rng):
    return np.column_stack(np.broadcast_arrays(rng.binomial(trials, rates), trials))


@pytest.mark.parametrize("n_rows", [5, 30, 5000])
def test_fair_coins_have_no_winners(n_rows):
    for seed in range(10):
        X = table(np.full(n_rows, 0.5), 100, np.random.default_rng(seed))
        model = Rates().fit(X)
        assert model.tail_probability(np.vstack([X, [40, 100]]), 0.5).max() < 0.95
        assert not model.discoveries(X, 0.5).any()


def test_few_winners_are_false_among_real_effects():
    rng, counts = np.random.default_rng(0), []
    for _ in range(8):
        rates = np.where(rng.random(5000) < 0.1, rng.normal(0.65, 0.04, 5000), 0.5)
        model = Rates().fit(X := table(rates, 100, rng))
        picks = model.tail_probability(X, 0.5) > 0.95, model.discoveries(X, 0.5)
        counts.append([[x.sum(), np.sum(rates[x] <= 0.5)] for x in picks])
        p_values = stats.binom.sf(X[:, 0] - 1, 100, 0.5)
        assert picks[1].sum() >= np.sum(stats.false_discovery_control(p_values) <= 0.05)
    found, false = np.sum(counts, axis=0).T
    assert found.min() > 1200
    assert np.all(false / found < 0.055)


def test_rows_that_equal_their_own_thresholds_are_not_discovered():
    rng = np.random.default_rng(0)
    controls, is_better = rng.beta(3, 9, 6000), rng.random(6000) < 0.15
    rates = special.expit(special.logit(controls) + 0.6 * is_better)
    X = table(rates, rng.integers(100, 500, 6000), rng)
    found = Rates(prior_by_trials=False).fit(X).discoveries(X, controls)
    assert found.sum() > 700
    assert np.mean(~is_better[found]) < 0.07


def test_a_lone_row_is_judged_by_the_fitted_prior():
    rng = np.random.default_rng(0)
    model = Rates().fit(table(rng.beta(20, 20, 2000), 100, rng))
    assert not model.discoveries([[55, 100]], 0.5)[0]
    assert model.discoveries([[70, 100]], 0.5)[0]
    assert not model.discoveries([[100, 100]], 1)[0]


def test_a_hump_too_narrow_to_see_keeps_its_tail():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        model = Rates().fit(table(rng.beta(200, 800, 20_000), 10, rng))
        assert 0.08 < model.tail_probability([[2, 10]], 0.21)[0] < 0.4


@pytest.mark.parametrize("solver", ["auto", "smooth"])
def test_rows_without_a_success_leave_room_for_one(solver):
    X = np.array([[0, 55]] * 12)
    assert 3 / 660 < Rates(solver=solver).fit(X).credible_interval(X)[0, 1] < 3 / 55
    X[0, 0] = 1
    tails = Rates(solver=solver).fit(X).tail_probability(X[:2], 0.001)
    assert 0.5 < tails[1] < tails[0] < 0.9


def test_two_rows_get_wider_intervals_than_their_pool():
    X = [[100, 1000], [120, 1000]]
    widths = np.diff(Rates().fit(X).credible_interval(X))
    assert widths.min() > 1.3 * np.ptp(stats.beta.interval(0.95, 220, 1780))


def test_a_small_table_is_close_to_full_bayes():
    """The oracle integrates a beta-binomial over a flat mean and a flat spread."""
    hits = np.array([19, 17, 15, 15, 14, 13, 13, 12, 12, 11, 11, 10, 10, 9, 9, 8, 8, 7])
    means, spreads = np.meshgrid(np.linspace(0.1, 0.5, 60), np.linspace(0.003, 0.6, 90))
    a, b = (
        means.ravel() / spreads.ravel() ** 2,
        (1 - means.ravel()) / spreads.ravel() ** 2,
    )
    weights = special.softmax(stats.betabinom.logpmf(hits[:, None], 45, a, b).sum(0))
    X = np.column_stack([hits, np.full(18, 45)])
    ends = Rates().fit(X).credible_interval(X)[0]
    below = stats.beta.cdf(ends[:, None], a + 19, b + 26) @ weights
    assert_allclose(below, [0.025, 0.975], atol=0.018)


@pytest.mark.parametrize(("n_rows", "n_tables"), [(8, 50), (40, 15)])
def test_small_tables_are_covered(n_rows, n_tables):
    rng, covered = np.random.default_rng(0), []
    for _ in range(n_tables):
        rates = rng.beta(30, 70, n_rows)
        lower, upper = Rates().fit(X := table(rates, 100, rng)).credible_interval(X).T
        covered.append((lower <= rates) & (rates <= upper))
    assert 0.93 < np.mean(covered) < 0.98


@pytest.mark.parametrize(
    ("solver", "draw"),
    [
        ("auto", lambda rng: rng.beta(20, 40, 12)),
        ("auto", lambda rng: rng.beta(2, 5, 3000)),
        ("auto", lambda rng: rng.choice([0.2, 0.6], 400)),
        ("npmle", lambda rng: rng.beta(2, 5, 400)),
    ],
)
def test_every_method_describes_one_posterior(solver, draw):
    rng = np.random.default_rng(0)
    X = table(draw(rng), 40, rng)
    model, X = Rates(solver=solver).fit(X), X[:12]
    draws = model.sample_posterior(X, 20_000, random_state=0)
    assert_allclose(draws.mean(axis=1), model.predict(X), atol=0.004)
    for end, tail in zip(model.credible_interval(X, 0.7).T, [0.85, 0.15], strict=True):
        assert_allclose(model.tail_probability(X, end), tail, atol=1e-5)
        assert_allclose(np.mean(draws > end[:, None], axis=1), tail, atol=0.015)


def test_draws_share_their_prior_and_repeat_with_their_seed():
    X = [[20 + i, 100] for i in range(6)]
    draws = Rates().fit(X).sample_posterior(X, 3000, random_state=1)
    assert np.corrcoef(draws)[0, 1] > 0.1
    assert_array_equal(draws, Rates(n_jobs=1).fit(X).sample_posterior(X, 3000, 1))


def test_thresholds_for_each_row_are_those_of_single_calls():
    rng = np.random.default_rng(0)
    model = Rates().fit(X := table(rng.beta(2, 5, 50), 30, rng))
    each = [
        model.tail_probability([x], t)[0] for x, t in zip(X, X[:, 0] / 31, strict=True)
    ]
    assert_allclose(model.tail_probability(X, X[:, 0] / 31), each)
    with pytest.raises(ValueError, match="each of the 50 rows"):
        model.discoveries(X, [0.1, 0.2])
    with pytest.raises(ValueError, match="fdr"):
        model.discoveries(X, 0.1, fdr=5)


def test_a_table_that_reads_two_ways_is_refused():
    with pytest.raises(ValueError, match="input='trials'.*input='counts'"):
        CoinMixtureEstimator().fit([[17, 18], [0, 9], [3, 40]])


@pytest.mark.parametrize(
    "X", [[[17, 1], [0, 9]], [[1, 9], [3, 7], [0, 10]], [[0, 5], [0, 8]]]
)
def test_a_table_that_reads_one_way_is_counts(X):
    counts = CoinMixtureEstimator(input="counts").fit(X)
    assert_array_equal(CoinMixtureEstimator().fit(X).predict(X), counts.predict(X))


def test_the_extreme_rows_of_ratings_keep_their_order_and_a_width():
    rng = np.random.default_rng(0)
    quality = np.r_[rng.normal(0, 0.25, 3000), -0.95, -1.1]
    below = special.expit(np.array([-9e9, -3.8, -2.5, -1, 0.5, 9e9]) - quality[:, None])
    X = rng.multinomial(40_000, np.diff(below))
    with pytest.warns(UserWarning, match="SnapshotMixtureEstimator"):
        model = CoinMixtureEstimator().fit(X)
    stars = model.components_ @ np.arange(1, 6)
    assert stars[0] < stars[1]  # the first columns rise towards 1
    assert np.diff(model.credible_interval(X[-2:])).min() > 0
    assert model.predict(X[-1:]) > np.quantile(model.predict(X), 0.999)
