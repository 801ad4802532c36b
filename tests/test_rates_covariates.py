"""Priors that follow trials, covariates and groups; and rates of events."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.model_selection import cross_val_score

from skmixture import CoinMixtureEstimator
from skmixture._rates import shape
from skmixture._rates.conjugate import BetaMixtures
from skmixture._rates.regression import Located
from skmixture._rates.tallies import Tallies

Rates = partial(CoinMixtureEstimator, input="trials")
Events = partial(CoinMixtureEstimator, input="exposure")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def frame(rates, trials, rng, **columns):
    return pd.DataFrame(
        {"hits": rng.binomial(trials, rates), "trials": trials} | columns
    )


def shops(rng, n_rows=600, n_shops=40):
    shop, price = rng.integers(n_shops, size=n_rows), rng.uniform(-2, 2, n_rows)
    log_odds = -1 + 0.5 * np.sin(1.5 * price) + rng.normal(0, 0.5, n_shops)[shop]
    rates = special.expit(log_odds + rng.normal(0, 0.15, n_rows))
    trials = rng.integers(20, 200, n_rows)
    return frame(rates, trials, rng, price=price, shop=shop.astype(str)), rates


def coverage(model, X, rates):
    lower, upper = model.credible_interval(X).T
    return np.mean((lower <= rates) & (rates <= upper))


def error(model, X, rates):
    return np.mean((model.fit(X).predict(X) - rates) ** 2)


def test_rarely_seen_rows_are_not_overrated(rng):
    trials = (10 ** rng.uniform(0, 3.5, 30_000)).astype(int)
    means = 0.11 + 0.16 * special.expit(1.5 * (np.log(trials) - 4))
    rates = rng.beta(80 * means, 80 * (1 - means))
    model = Rates().fit(X := frame(rates, trials, rng))
    few, many = trials <= 10, trials > 1000
    assert model.follows_trials_
    assert model.predict(X[few]).mean() == pytest.approx(rates[few].mean(), rel=0.04)
    assert Rates(prior_by_trials=False).fit(X).predict(X[few]).mean() > 0.18
    assert model.biases_ @ model.weights_ == pytest.approx(rates.mean(), rel=0.02)
    # Pools once kept totals that followed their rates, which narrowed these to nothing.
    assert 0.935 < coverage(model, X[many], rates[many]) < 0.965
    assert 0.93 < coverage(model, X[few], rates[few]) < 0.98
    drawn = model.sample(4000, n_words=3, random_state=0).toarray()
    assert drawn[:, 0].mean() / 3 == pytest.approx(0.113, abs=0.015)


@pytest.mark.parametrize(
    "draw", [lambda rng, n: rng.beta(2, 9, n), lambda rng, n: rng.choice([0.1, 0.6], n)]
)
def test_the_prior_stays_put_where_trials_say_nothing(draw, rng):
    X = frame(draw(rng, 3000), (10 ** rng.uniform(0, 3, 3000)).astype(int), rng)
    fixed = Rates(prior_by_trials=False).fit(X)
    assert_array_equal(Rates().fit(X).predict(X), fixed.predict(X))


def test_a_mix_of_kinds_follows_the_trials(rng):
    trials = (10 ** rng.uniform(0, 3, 3000)).astype(int)
    rates = np.where(rng.random(3000) < special.expit(np.log(trials) - 3), 0.5, 0.1)
    X = frame(rates, trials, rng)
    assert error(Rates(), X, rates) < 0.4 * error(
        Rates(prior_by_trials=False), X, rates
    )


def test_a_covariate_shifts_two_humps_whole(rng):
    x, trials = rng.normal(size=2000), rng.integers(20, 100, 2000)
    rates = special.expit(rng.choice([-2, 1], 2000) + x + rng.normal(0, 0.1, 2000))
    X = frame(rates, trials, rng, x=x)
    assert error(Rates(), X, rates) < 0.15 * np.mean((X.hits / trials - rates) ** 2)


def test_covariates_and_groups_help_both_fitted_and_new_rows(rng):
    X, rates = shops(rng, 3000, 200)
    assert error(Rates(), X, rates) < 0.5 * error(Rates(), X.iloc[:, :2], rates)
    model = Rates().fit(X[:1500])
    assert 0.93 < coverage(model, X[:1500], rates[:1500]) < 0.97
    assert 0.93 < coverage(model, X[1500:], rates[1500:]) < 0.97
    assert 0.93 < coverage(model, X.assign(shop="new", hits=0, trials=0), rates) < 0.98


@pytest.mark.parametrize("nested", [False, True])
def test_two_columns_of_groups(nested, rng):
    first, second = rng.integers(400, size=(2, 3000))
    second = first // 10 if nested else second
    effects = rng.normal(0, 0.4, (2, 400))
    rates = special.expit(
        effects[0, first] + effects[1, second] + rng.normal(0, 0.1, 3000)
    )
    X = frame(rates, 60, rng, a=first.astype(str), b=second.astype(str))
    assert error(model := Rates(), X, rates) < 0.4 * np.mean((X.hits / 60 - rates) ** 2)
    assert 0.93 < coverage(model, X, rates) < 0.98


def test_winners_keep_their_real_lift(rng):
    test = np.repeat(np.arange(2500), 4)
    effects = rng.normal(0, 0.4, 10_000) * (rng.random(10_000) < 0.4)
    rates = special.expit(rng.normal(-4, 0.6, 2500)[test] + effects)
    X = frame(rates, 2000, rng, test=pd.Categorical(test))
    winners = X.hits.groupby(test).idxmax()

    def lift(values):
        return values[winners].mean() / values.mean() - 1

    assert lift(Rates().fit(X).predict(X)) == pytest.approx(lift(rates), abs=0.02)
    assert lift(X.hits) > lift(rates) + 0.04


def test_values_beyond_the_range_keep_the_last_mean_and_widen(rng):
    model = Rates().fit(X := shops(rng)[0])
    rows = pd.DataFrame(
        {"hits": 0, "trials": 0, "price": [X.price.max(), 4, 1e12], "shop": "3"}
    )
    assert_allclose(model.predict(rows), model.predict(rows)[0], rtol=1e-9)
    assert np.all(np.diff(np.diff(model.credible_interval(rows)).ravel()) > 0)


def test_draws_agree_with_intervals_and_share_their_group(rng):
    X, _ = shops(rng, 200, 60)
    model, X = Rates().fit(X), X.sort_values("shop")[:12]
    draws = model.sample_posterior(X, 20_000, random_state=0)
    assert_allclose(draws.mean(axis=1), model.predict(X), atol=0.002)
    for end, tail in zip(model.credible_interval(X, 0.7).T, [0.85, 0.15], strict=True):
        assert_allclose(model.tail_probability(X, end), tail, atol=1e-4)
        assert_allclose(np.mean(draws > end[:, None], axis=1), tail, atol=0.012)
    together = X.shop.to_numpy()[:, None] == X.shop.to_numpy()
    correlations = np.corrcoef(draws)
    assert correlations[together].min() > 0.1 > np.abs(correlations[~together]).max()


def test_fair_coins_with_idle_columns_have_no_winners(rng):
    X = frame(np.full(2000, 0.5), 100, rng, x=rng.random(2000), g=list("abcd") * 500)
    model = Rates().fit(X)
    assert model.tail_probability(X, 0.5).max() < 0.95
    assert not model.discoveries(X, 0.5).any()


def test_probabilities_of_all_outcomes_sum_to_one(rng):
    model = Rates().fit(shops(rng)[0])
    for shop in "3", "new":
        rows = pd.DataFrame({"hits": range(51), "trials": 50, "price": 1, "shop": shop})
        assert np.exp(model.score_samples(rows)).sum() == pytest.approx(1, abs=1e-8)


def test_weights_order_and_threads_change_nothing(rng):
    X, weights = shops(rng)[0], rng.integers(0, 4, 600)
    model = Rates(n_jobs=1).fit(X, sample_weight=weights)
    repeated = X.iloc[rng.permutation(np.repeat(np.arange(600), weights))]
    other = pickle.loads(saved := pickle.dumps(Rates(n_jobs=2).fit(repeated)))
    assert b"skmixture." not in saved
    assert_array_equal(model.credible_interval(X), other.credible_interval(X))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.assign(shop=X.shop.astype(int).astype("category")),
        lambda X: X.convert_dtypes(),
        lambda X: pl.DataFrame(X.to_dict("list")),
        lambda X: pl.DataFrame(X.to_dict("list")).cast({"shop": pl.Categorical}),
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
    ],
)
def test_any_kind_of_table_gives_the_same_result(convert, rng):
    X, _ = shops(rng, 100, 8)
    expected = Rates().fit(X).predict(X)
    assert_array_equal(Rates().fit(convert(X)).predict(convert(X)), expected)


def test_dates_are_numbers_and_splitters_need_no_routing(rng):
    X, _ = shops(rng)
    days = X.assign(price=pd.Timestamp("2020") + pd.to_timedelta(100 * X.price, "D"))
    assert_allclose(
        Rates().fit(days).predict(days), Rates().fit(X).predict(X), rtol=1e-4
    )
    scores = [cross_val_score(Rates(), x, cv=3).mean() for x in (X, X.iloc[:, :2])]
    assert scores[0] > scores[1] + 0.3


@pytest.mark.parametrize("column", ["hits", "price", "shop"])
def test_a_missing_value_is_named(column, rng):
    X, _ = shops(rng, 50, 4)
    holed = X.assign(**{column: X[column].where(X.index != 7)})
    for call in Rates().fit, Rates().fit(X).predict:
        with pytest.raises(ValueError, match=f"'{column}'.* row 7"):
            call(holed)


def test_a_gamma_truth_is_fitted_as_a_gamma_poisson(rng):
    exposure = rng.lognormal(1, 0.8, 3000)
    events = rng.poisson(rng.gamma(3, 2, 3000) * exposure)
    X = np.column_stack([events, exposure])

    def scores(logs):
        a, b = np.exp(logs)
        return stats.nbinom.logpmf(events, a, b / (b + exposure))

    logs = optimize.minimize(lambda x: -scores(x).mean(), [1, 0]).x
    (a, b), model = np.exp(logs), Events().fit(X)
    exact = stats.gamma(a + events, scale=1 / (b + exposure))
    assert model.score(X) == pytest.approx(scores(logs).mean(), abs=1e-3)
    assert np.abs((model.predict(X) - exact.mean()) / exact.std()).max() < 0.1
    assert_allclose(exact.cdf(model.credible_interval(X)[:, 1]), 0.975, atol=0.006)
    assert_allclose(model.tail_probability(X, 6), exact.sf(6), atol=0.02)
    assert model.biases_ @ model.weights_ == pytest.approx(a / b, rel=2e-3)
    assert model.predict([[0, 0]]) == pytest.approx(a / b, rel=0.01)
    assert model.predict([[1e6, 100]]) == pytest.approx(1e4, rel=1e-3)
    assert_allclose(
        Events().fit(X * [1, 1e-9]).predict(X * [1, 1e-9]),
        1e9 * model.predict(X),
        rtol=5e-3,
    )


def test_equal_totals_do_not_betray_their_rates(rng):
    """Their last digits once followed the heads, and a spline read them."""
    events = rng.poisson(rng.gamma(3, 30, 500))
    assert not Events().fit(np.column_stack([events, np.ones(500)])).follows_trials_
    trials = rng.integers(600, 1100, 10_000)
    rates = rng.lognormal(-7, 1, 10_000) * (trials / 800) ** 3
    model = Rates().fit(X := frame(rates, trials, rng))
    assert model.follows_trials_
    assert model.score(X) > Rates(prior_by_trials=False).fit(X).score(X)
    assert coverage(model, X, rates) > 0.9


def test_two_humps_of_rates_are_found(rng):
    rates, exposure = (
        rng.gamma(30, rng.choice([1, 4], 3000) / 30),
        rng.uniform(1, 6, 3000),
    )
    model = Events().fit(np.column_stack([rng.poisson(rates * exposure), exposure]))
    assert stats.wasserstein_distance(model.biases_, rates, model.weights_) < 0.15


def test_billions_of_events_keep_their_digits(rng):
    x = rng.normal(size=300)
    rates = np.exp(x + rng.normal(0, 0.1, 300))
    X = np.column_stack([rng.poisson(rates * 1e10), np.full(300, 1e10), x])
    expected = stats.lognorm(0.1, scale=1e10 * np.exp(x)).logpdf(X[:, 0]).mean()
    assert Events().fit(X).score(X) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("n_orders", [1, 2])
def test_the_derivatives_of_a_shape(n_orders, rng):
    heads = rng.binomial(30, rng.random(80)).astype(float)
    coins = Tallies(heads, 30 - heads, rng.random(80))
    rows = Located(*rng.normal(size=(2, 80)), rng.random(80) / 5, rng.normal(size=80))
    point = rng.normal(0, 0.5, (n_orders, 3, 2))
    _, gradient, hessian = shape.log_likelihood(coins, rows, point)
    for i, step in enumerate(1e-5 * np.eye(point.size).reshape(-1, *point.shape)):
        up, down = (shape.log_likelihood(coins, rows, point + x) for x in (step, -step))
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(gradient[i], abs=1e-4)
        assert_allclose((up[1] - down[1]) / 2e-5, hessian[i], atol=1e-4)


@pytest.mark.parametrize("probability", [0.001, 0.3, 0.975])
def test_quantiles_of_beta_mixtures(probability, rng):
    a, b = 10 ** rng.uniform(-0.5, 6, (2, 3, 400))
    weights = rng.dirichlet([0.5] * 3, 400).T
    ends = special.expit(BetaMixtures(weights, a, b).quantile(probability))
    is_inner = ends < 1 - 1e-10
    below = np.sum(weights * special.betainc(a, b, ends), axis=0)
    assert_allclose(below[is_inner], probability, atol=1e-3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.filterwarnings("ignore:No row has a pair")
@pytest.mark.parametrize("seed", range(30))
def test_random_tables_give_valid_output(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 10, 60])
    trials = (10 ** rng.uniform(0, rng.choice([0.1, 2, 9]), n)).astype(int)
    rates = rng.beta(*10 ** rng.uniform(-1.5, 2, 2), n) * (seed % 5 > 0)
    kinds = [
        rng.lognormal(0, 8, n),
        np.ones(n),
        rng.random(n) < 0.5,
        rng.choice(["a", "b"], n),
        np.arange(n).astype(str),
    ]
    columns = {f"x{j}": kinds[j] for j in rng.choice(5, rng.integers(4))}
    X = frame(rates, trials, rng, **columns)
    model = [Rates, Events][seed % 2]().fit(X)
    assert model.weights_.sum() == pytest.approx(1)
    assert np.all(np.diff(model.credible_interval(X), prepend=0) >= 0)
    assert np.all(model.score_samples(X) < 1e-4)
    assert np.all(np.abs(model.tail_probability(X, 0.2) - 0.5) <= 0.5)
    assert np.isfinite(model.sample_posterior(X, 3)).all()
    assert model.discoveries(X, 0.2).shape == model.transform(X).shape[:1]
