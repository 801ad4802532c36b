"""CoinMixtureEstimator, as users meet it."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from skmixture import CoinMixtureEstimator

SOLVERS = ["auto", "smooth", "npmle", "lp", "empirical"]
SINGLE_FLIPS = pytest.mark.filterwarnings("ignore:No row has a pair")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flip(biases, totals, rng):
    heads = rng.binomial(totals, biases)
    return np.column_stack([heads, totals - heads])


def mixed_coins(rng, n_coins=600):
    biases = np.where(rng.random(n_coins) < 0.4, 0.1, rng.beta(8, 4, n_coins))
    return flip(biases, rng.integers(10, 80, n_coins), rng)


def coverage(model, X, biases):
    lower, upper = model.credible_interval(X).T
    return np.mean((lower <= biases) & (biases <= upper))


def error(model, biases):
    return stats.wasserstein_distance(model.biases_, biases, model.weights_)


@SINGLE_FLIPS
@parametrize_with_checks(
    [CoinMixtureEstimator(solver=solver) for solver in SOLVERS]
    + [CoinMixtureEstimator(2)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("total", [0, 1, 7, 5000])
def test_chances_of_all_outcomes_sum_to_one(solver, total, rng):
    model = CoinMixtureEstimator(solver=solver).fit(mixed_coins(rng))
    heads = np.arange(total + 1)
    chance = np.exp(model.score_samples(np.column_stack([heads, total - heads]))).sum()
    assert 1 - 1e-6 < chance <= 1 + 1e-10


@pytest.mark.parametrize("solver", SOLVERS)
def test_chances_of_all_documents_sum_to_one(solver, rng):
    ends = np.array([[0.7, 0.2, 0.1, 0], [0.1, 0.3, 0.6, 0]])
    X = rng.multinomial(12, rng.dirichlet([1, 1], 500) @ ends)
    documents = [x for x in itertools.product(range(6), repeat=4) if sum(x) == 5]
    scores = CoinMixtureEstimator(solver=solver).fit(X).score_samples(documents)
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize(
    ("draw", "ratio"),
    [
        (lambda rng, n: rng.choice([0.2, 0.5, 0.8], n), 1.0),
        (lambda rng, n: rng.beta(2, 5, n), 0.15),
        (lambda rng, n: rng.normal(rng.choice([0.3, 0.7], n), 0.06), 0.3),
        (lambda rng, n: rng.triangular(0.1, 0.3, 0.9, n), 0.3),
    ],
)
def test_auto_is_nearer_the_truth_than_the_npmle(draw, ratio, rng):
    errors = np.zeros(2)
    for _ in range(4):
        biases = draw(rng, 30_000)
        X = flip(biases, 20, rng)
        fits = [CoinMixtureEstimator(solver=s).fit(X) for s in ("auto", "npmle")]
        errors += [error(fit, biases) for fit in fits]
    assert errors[0] < ratio * errors[1]


def test_smooth_has_no_spikes(rng):
    X = flip(rng.choice([0.2, 0.7], 2000), 30, rng)
    model = CoinMixtureEstimator(solver="smooth").fit(X)
    assert np.all(np.diff(model.bias_ranges_) > 0)
    assert error(model, [0.2, 0.7]) < 0.03


@pytest.mark.parametrize("solver", ["auto", "lp"])
def test_n_spikes(solver, rng):
    X = flip(
        rng.choice([0.2, 0.7], 20_000, p=[0.3, 0.7]), rng.integers(3, 9, 20_000), rng
    )
    model = CoinMixtureEstimator(2, solver=solver).fit(X)
    assert_allclose(
        [model.biases_, model.weights_], [[0.2, 0.7], [0.3, 0.7]], atol=0.02
    )


def test_npmle_is_likeliest_and_reports_its_gap(rng):
    X = flip(rng.beta(5, 15, 4000), rng.integers(1, 700, 4000), rng)
    models = {s: CoinMixtureEstimator(solver=s).fit(X) for s in SOLVERS}
    assert max(models, key=lambda solver: models[solver].score(X)) == "npmle"
    assert 0 <= models["npmle"].optimality_gap_ <= 1e-6


def test_npmle_says_when_it_cannot_resolve_the_coins(rng):
    X = flip(rng.random(300), 10**9, rng)
    with pytest.warns(ConvergenceWarning, match="optimality gap"):
        CoinMixtureEstimator(solver="npmle", epsilon=0.02).fit(X)


@pytest.mark.parametrize("solver", ["auto", "npmle"])
def test_too_few_iterations_warn(solver, rng):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = CoinMixtureEstimator(solver=solver, max_iter=1).fit(mixed_coins(rng))
    assert not model.converged_


def test_a_small_table_is_fitted_as_a_beta_binomial(rng):
    X = flip(rng.beta(2, 12, 70), 25, rng)
    bounds = {"n": (25, 25), "a": (0.1, 100), "b": (0.1, 500)}
    peer = stats.fit(stats.betabinom, X[:, 0], bounds)
    expected = -peer.nllf() / len(X)
    assert CoinMixtureEstimator().fit(X).score(X) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("solver", ["auto", "npmle", "lp", "empirical"])
def test_coins_at_both_ends(solver):
    model = CoinMixtureEstimator(solver=solver).fit([[0, 20], [20, 0]] * 50)
    assert_allclose([model.biases_, model.weights_], [[0, 1], [0.5, 0.5]], atol=1e-6)


@pytest.mark.parametrize("spread", [0.5, 2])
def test_tiny_rates_are_resolved_at_their_own_scale(spread, rng):
    """Pooling once made these pass for spikes, and once lost their lowest rates."""
    biases = np.minimum(rng.lognormal(np.log(1e-4), spread, 100_000), 1)
    X = flip(biases, (10 ** rng.uniform(3, 9, 100_000)).astype(int), rng)
    model = CoinMixtureEstimator(input="counts").fit(X)
    logs = np.log(model.biases_), np.log(biases)
    assert stats.wasserstein_distance(*logs, model.weights_) < 0.02 * spread
    assert 0.944 < coverage(model, X[:20_000], biases[:20_000]) < 0.956


def test_close_spikes_with_many_trials(rng):
    model = CoinMixtureEstimator().fit(flip(rng.choice([0.15, 0.152], 300), 10**6, rng))
    assert_allclose(model.biases_, [0.15, 0.152], atol=1e-4)


@SINGLE_FLIPS
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("X", [[[3, 7]], [[0, 9]] * 20, [[1, 0], [0, 1], [0, 1]]])
def test_degenerate_tables_still_judge_any_later_coin(solver, X):
    model = CoinMixtureEstimator(solver=solver, input="counts").fit(X)
    later = [[900, 100], [10**9, 0], [0, 10**9]]
    assert np.isfinite(model.score_samples(later)).all()
    assert_allclose(model.predict(later), [0.9, 1, 0], atol=0.02)


def test_single_flips_fit_the_mean_and_warn():
    with pytest.warns(UserWarning, match="No row has a pair"):
        model = CoinMixtureEstimator().fit([[1, 0], [0, 1], [0, 1], [0, 1]])
    assert_allclose(model.biases_, [0.25], atol=1e-3)


def test_one_rate_scores_like_the_pooled_rate(rng):
    train, test = (flip(np.full(n, 0.3), 50, rng) for n in (200, 5000))
    pooled = stats.binom.logpmf(test[:, 0], 50, train[:, 0].mean() / 50).mean()
    assert CoinMixtureEstimator().fit(train).score(test) > pooled - 0.01


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_outlier_is_judged_on_its_own_flips(solver, rng):
    X = flip(rng.normal(0.25, 0.01, 2000), 200, rng)
    model = CoinMixtureEstimator(solver=solver).fit(X)
    assert model.predict([[9000, 1000]]) == pytest.approx(0.9, abs=0.002)
    assert_allclose(
        model.credible_interval([[9000, 1000]]), [[0.894, 0.906]], atol=0.002
    )


@pytest.mark.parametrize("total", [10, 200, 10**6])
def test_intervals_cover(total, rng):
    smooth = rng.beta(2, 5, 10_000)
    X = flip(smooth, total, rng)
    assert 0.93 < coverage(CoinMixtureEstimator().fit(X), X, smooth) < 0.97
    spiky = np.where(rng.random(10_000) < 0.02, smooth, rng.choice([0.3, 0.7], 10_000))
    X = flip(spiky, total, rng)
    assert coverage(CoinMixtureEstimator().fit(X), X, spiky) > 0.93


def test_tail_probability_agrees_with_the_interval(rng):
    model = CoinMixtureEstimator().fit(flip(rng.beta(2, 5, 500), 20, rng))
    lower, upper = model.credible_interval([[4, 8]], level=0.8)[0]
    tails = [model.tail_probability([[4, 8]], x)[0] for x in (0, lower, upper, 1)]
    assert_allclose(tails, [1, 0.9, 0.1, 0], atol=1e-9)


def test_a_spike_does_not_exceed_itself():
    model = CoinMixtureEstimator(solver="empirical").fit([[0, 90], [45, 45], [81, 9]])
    coins = [[0, 1000], [500, 500], [900, 100]]
    assert model.tail_probability(coins, [0, 0.5, 0.9]).max() < 0.01


@pytest.mark.parametrize("solver", SOLVERS)
def test_weights_order_threads_and_batches_change_nothing(solver, rng):
    X, weights = mixed_coins(rng, 5000), rng.integers(0, 4, 5000)
    model = CoinMixtureEstimator(solver=solver, n_jobs=1).fit(X, sample_weight=weights)
    shuffled = rng.permutation(np.repeat(X, weights, axis=0))
    other = CoinMixtureEstimator(solver=solver, n_jobs=2).fit(shuffled)
    assert_array_equal(model.biases_, other.biases_)
    assert_array_equal(model.transform(X), other.transform(X))
    assert_array_equal(model.credible_interval(X[:1]), model.credible_interval(X)[:1])


def test_an_empty_row_gets_the_prior_mean(rng):
    model = CoinMixtureEstimator().fit(np.vstack([mixed_coins(rng), [0, 0]]))
    assert_allclose(
        model.transform([[0, 0]])[0], model.mixing_measure_.mean(), atol=1e-3
    )
    assert model.score_samples([[0, 0]]) == pytest.approx(0, abs=1e-12)


def test_aperture_thins_the_fit_only(rng):
    X = flip(np.full(4000, 0.3), 1000, rng)
    model = CoinMixtureEstimator(solver="empirical", aperture=4).fit(X)
    assert_allclose(model.biases_, np.arange(5) / 4)
    assert_allclose(model.weights_, stats.binom.pmf(range(5), 4, 0.3), atol=0.03)
    assert model.predict([[4000, 6000]]) == pytest.approx(0.4, abs=1e-3)


def test_trials_are_the_same_coins(rng):
    X = mixed_coins(rng)
    trials = X.cumsum(axis=1)
    model = CoinMixtureEstimator().fit(X)
    other = CoinMixtureEstimator(input="trials").fit(trials)
    assert_array_equal(model.score_samples(X), other.score_samples(trials))
    drawn = other.sample(4000, 12, random_state=0).toarray()
    assert np.all(drawn[:, 1] == 12)
    assert drawn[:, 0].mean() / 12 == pytest.approx(
        other.predict([[0, 0]])[0], abs=0.02
    )


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"input": "trials"}, [[1, 2], [5, 3]], "row 1: 5 of 3"),
        ({"input": "trials", "solver": "lp"}, [[1, 2, 3]], "Covariates"),
        ({"input": "exposure", "solver": "lp"}, [[1, 2]], "no flips"),
        ({"input": "exposure"}, [[1, 2], [3, 0]], "no exposure in row 1"),
        ({"prior_by_trials": "no"}, [[2, 1]], "prior_by_trials"),
        ({}, [[1], [2]], "needs two"),
        ({}, [[0, 0]], "no counts"),
        ({}, [[1, -1]], "Negative"),
        ({}, [[1, np.nan]], "NaN"),
        ({"solver": "lp", "n_spikes": 30}, [[60, 50]], "at most 8"),
        ({"solver": "lp", "n_spikes": 3}, [[3, 1]], "needs 5 flips"),
        ({"solver": "npmle", "n_spikes": 3}, [[2, 2]], "n_spikes"),
        ({"solver": "em"}, [[2, 2]], "solver"),
    ],
)
def test_refusals_name_the_cause_and_keep_the_old_fit(parameters, X, message):
    model = CoinMixtureEstimator().fit([[1, 5], [7, 2]])
    before = model.predict([[3, 3]])
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**parameters).fit(X)
    assert model.set_params(input="counts").predict([[3, 3]]) == before


@pytest.mark.parametrize("value", [-0.1, 95, np.nan])
def test_levels_and_thresholds_are_probabilities(value):
    model = CoinMixtureEstimator().fit([[1, 5], [7, 2]])
    with pytest.raises(ValueError, match="level"):
        model.credible_interval([[1, 1]], value)
    with pytest.raises(ValueError, match="threshold"):
        model.tail_probability([[1, 1]], value)


def test_data_frames_in_and_out_and_pickling(library, rng):
    X = mixed_coins(rng)
    frame = library.DataFrame({"hits": X[:, 0], "outs": X[:, 1]})
    model = CoinMixtureEstimator().set_output(transform=library.__name__).fit(frame)
    saved = pickle.dumps(model)
    assert b"skmixture._" not in saved
    output = pickle.loads(saved).transform(frame)
    assert isinstance(output, library.DataFrame)
    assert list(output.columns) == list(model.get_feature_names_out())
    assert_array_equal(output.to_numpy(), CoinMixtureEstimator().fit_transform(X))
    with pytest.raises(ValueError, match="feature names"):
        model.credible_interval(frame[["outs", "hits"]])


def test_weights_are_routed_through_a_search(rng):
    X = np.vstack([flip(np.full(100, bias), 30, rng) for bias in (0.1, 0.5, 0.9)])
    weights = np.repeat([1, 1, 0], 100)
    with config_context(enable_metadata_routing=True):
        model = CoinMixtureEstimator().set_fit_request(sample_weight=True)
        search = GridSearchCV(
            model.set_score_request(sample_weight=True),
            {"n_spikes": [1, 2]},
        )
        order = rng.permutation(300)
        search.fit(X[order], sample_weight=weights[order])
    assert_allclose(search.best_estimator_.biases_, [0.1, 0.5], atol=0.03)


def test_verbose_names_each_shape(rng, capsys):
    model = CoinMixtureEstimator(verbose=1).fit(mixed_coins(rng))
    assert f"{model.family_}, " in capsys.readouterr().out


@pytest.mark.parametrize(("solver", "tolerance"), [("auto", 0.02), ("lp", 0.04)])
def test_a_known_segment(solver, tolerance, rng):
    ends = rng.dirichlet(np.full(40, 0.5), 2)
    places = rng.choice([0, 0.3, 1], 8000)
    X = rng.multinomial(30, np.column_stack([places, 1 - places]) @ ends)
    model = CoinMixtureEstimator(3 if solver == "lp" else None, solver=solver).fit(X)
    if np.abs(model.components_[0] - ends[0]).sum() > 0.5:
        ends, places = ends[::-1], 1 - places
    assert np.abs(model.components_ - ends).sum(axis=1).max() < 0.06
    assert_allclose(model.biases_[[0, -1]], [0, 1], atol=1e-12)
    assert error(model, places) < tolerance
    assert np.abs(model.predict(X) - places).mean() < 0.05
    assert coverage(model, X, places) > 0.93


@pytest.mark.filterwarnings("error")
def test_normalised_documents_still_show_their_segment(rng):
    ends, labels = np.kron(np.eye(2), np.full(10, 0.1)), np.arange(200) % 2
    X = rng.multinomial(30, ends[labels]) / 30
    model = CoinMixtureEstimator().fit(X)
    assert np.abs(model.components_ - ends).sum(axis=1).max() < 0.1
    assert_array_equal(model.predict(X) < 0.5, labels)


def test_a_density_on_a_segment(rng):
    ends = rng.dirichlet(np.ones(30), 2)
    truth = rng.dirichlet([2, 2], 8000) @ ends
    model = CoinMixtureEstimator().fit(rng.multinomial(40, truth))
    measure, sides = model.mixing_measure_, np.sign(ends[0] - ends[1])
    distance = stats.wasserstein_distance(
        measure.atoms @ sides, truth @ sides, measure.weights
    )
    assert distance < 0.02


def test_identical_documents_and_unseen_words_in_a_hashed_matrix():
    places = np.repeat(np.arange(50), 3), np.tile([5, 70, 2**19], 50)
    X = sparse.csr_array((np.tile([1, 2, 3], 50), places), shape=(50, 2**20))
    model = CoinMixtureEstimator().fit(X)
    unseen = sparse.csr_array(([4], ([0], [9])), shape=(1, 2**20))
    assert_allclose(model.mixing_measure_.mean()[70], 1 / 3, atol=0.01)
    assert np.isfinite(model.score(unseen))
    assert_allclose(model.transform(unseen), 0.5)


@SINGLE_FLIPS
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(80))
def test_random_input_gives_valid_output(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_words = rng.choice([1, 2, 10, 200]), rng.choice([2, 2, 3, 20])
    ends = rng.dirichlet(np.full(n_words, rng.choice([0.02, 1])), 2)
    places = rng.dirichlet(10 ** rng.uniform(-2, 2, 2), n_rows)
    totals = 10 ** rng.uniform(0, rng.choice([0.1, 2, 6, 14]), n_rows)
    X = rng.multinomial(totals.astype(int), places @ ends * (1 - 1e-12))
    X = [X, X.astype(np.float32), X * rng.random(X.shape), X > 0][rng.integers(4)]
    form = [np.asarray, np.asfortranarray, sparse.coo_array, pd.DataFrame][seed % 4]
    solver = SOLVERS[seed % 5]
    model = CoinMixtureEstimator(
        rng.choice([None, 1, 500]) if solver == "auto" else None,
        input="counts",
        solver=solver,
        epsilon=rng.choice([1e-9, 0.002, 1]),
        aperture=rng.choice([None, None, 1, 50]),
    )
    model.fit(form(X), sample_weight=rng.choice([1, 0.3, 40], n_rows))
    later = form(np.vstack([X, np.zeros(n_words), 1e14 * np.eye(n_words)]))
    assert model.weights_.sum() == pytest.approx(1)
    assert np.all(np.diff(np.r_[0, model.biases_, 1]) >= 0)
    assert np.isfinite(model.score_samples(later)).all()
    assert model.transform(later).min() >= 0
    assert_allclose(model.transform(later).sum(axis=1), 1)
    assert np.all(np.diff(model.credible_interval(later), prepend=0, append=1) >= 0)
    assert np.all(np.abs(model.tail_probability(later, 0.3) - 0.5) <= 0.5)
