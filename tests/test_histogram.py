"""The estimator and the function, as a user meets them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from skmixture import VariableWidthHistogram, histogram

both_solvers = pytest.mark.parametrize("solver", ["auto", "merge"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def distance(density, edges, truth):
    """Total variation distance to a scipy distribution."""
    grid = np.union1d(truth.ppf(np.linspace(0, 1, 5001)[1:-1]), edges)
    fitted = np.interp(grid, edges, np.r_[0, np.cumsum(density * np.diff(edges))])
    return np.abs(np.diff(fitted - truth.cdf(grid), prepend=0, append=0)).sum() / 2


def stray(density, edges, x):
    """How far the histogram's CDF misses the data's, between neighbouring values."""
    values, counts = np.unique(x, return_counts=True)
    fitted = np.interp(values, edges, np.r_[0, np.cumsum(density * np.diff(edges))])
    observed = counts.cumsum()[:-1] / x.size
    return np.maximum(fitted[:-1] - observed, observed - fitted[1:]).max(initial=0)


def has_own_bin(density, edges, x, atom):
    bins = np.digitize(x, edges[1:-1])
    return np.mean(x[bins == np.digitize(atom, edges[1:-1])] == atom) > 0.99


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        assert_allclose(a, b, rtol=1e-9, atol=1e-12)


@parametrize_with_checks(
    [VariableWidthHistogram(), VariableWidthHistogram(3, solver="merge")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("truth", "most"),
    [
        (stats.norm(), 1.1),
        (stats.expon(), 1.0),
        (stats.laplace(), 1.0),  # a cusp is no jump
        (stats.lognorm(1.5), 0.4),
        (stats.cauchy(), 0.2),
        (stats.rv_histogram(([3, 1, 5], [0, 0.137, 0.61, 1.03]), density=False), 0.3),
    ],
)
def test_error_against_numpy(truth, most):
    ours = theirs = 0
    for seed in range(5):
        x = truth.rvs(size=10_000, random_state=seed)
        ours += distance(*histogram(x), truth)
        # numpy caps its bins at 2√n from version 2.3.
        n_bins = min(len(np.histogram_bin_edges(x, "auto")) - 1, 200)
        theirs += distance(*np.histogram(x, n_bins, density=True), truth)
    assert ours < most * theirs


@pytest.mark.parametrize("n", [2_000, 300_000])
def test_steps_are_found_and_nothing_else(rng, n):
    edges = [0, 1, 3, 3.5, 6]
    truth = stats.rv_histogram(([3, 0, 4, 3], edges), density=False)
    assert_allclose(histogram(truth.rvs(size=n, random_state=rng))[1], edges, atol=0.02)


def test_flat_data_seldom_get_a_second_bin(rng):
    assert sum(histogram(rng.random(1000))[0].size > 1 for _ in range(200)) <= 3


def test_many_faint_humps_are_resolved(rng):
    humps, resolved = np.arange(19), []
    for _ in range(20):
        x = rng.integers(20, size=1000) + rng.normal(0, 0.22, 1000)
        heights = stats.rv_histogram(histogram(x), density=True).pdf
        resolved.append(heights(humps) > heights(humps + 0.5))
    assert np.mean(resolved) > 0.95


def test_narrow_peak_is_resolved(rng):
    x = np.r_[rng.normal(size=200_000), rng.uniform(0.7, 0.70001, 100)]
    density, edges = histogram(x)
    assert_allclose(edges[density.argmax() :][:2], [0.7, 0.70001], atol=4e-6)


def test_small_samples_seldom_have_chance_spikes(rng):
    assert sum(histogram(rng.normal(size=30))[0].max() > 2 for _ in range(300)) <= 2


def test_far_outlier_leaves_the_bulk_resolved(rng):
    density, edges = histogram(np.r_[rng.random(1000), 1e15])
    assert density.size <= 4
    assert distance(density, edges, stats.uniform()) < 0.01


@both_solvers
def test_float_noise_is_a_tie(solver):
    density, _ = histogram([2, 2, 2 - 1e-15, 2 - 1e-15, 1], solver=solver)
    assert density.max() <= 1
    zeros = np.repeat([0, 0.1 + 0.2 - 0.3, 0.1, 0.2], 50)
    assert histogram(zeros, solver=solver)[0].max() == pytest.approx(5)


@both_solvers
@pytest.mark.parametrize("x", [[1] * 8 + [2], [7.5] * 20, [3], [1e18] * 3, [0, 1e-300]])
def test_degenerate_columns_integrate_to_one(x, solver):
    density, edges = histogram(x, solver=solver)
    assert density @ np.diff(edges) == pytest.approx(1)


def test_flat_integers_are_one_bin():
    assert_same(histogram(np.repeat(np.arange(100), 100)), ([0.01], [-0.5, 99.5]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_rounded_values_make_no_comb(rng, decimals, dtype):
    x = rng.normal(size=5000).round(decimals).astype(dtype)
    density, edges = histogram(x)
    assert distance(density, edges, stats.norm()) < 0.04
    assert_allclose(edges[1:-1] * 10**decimals % 1, 0.5, atol=0.05)


def test_uneven_grids_make_no_comb(rng):
    two_digits = [float(f"{value:.2g}") for value in rng.lognormal(size=5000)]
    assert histogram(two_digits)[0].max() < 1
    log_counts = np.log1p(rng.poisson(rng.exponential(20, 20_000)))
    assert histogram(log_counts)[0][:10].min() > 0.05


def assert_as_good_as_whole_numbers(x, y, truth):
    density, edges = histogram(y)
    clean = histogram(x.round())
    assert distance(density, edges, truth) < 1.25 * distance(*clean, truth)
    assert density.max() < 1.2 * truth.pdf(x).max()
    assert_allclose(density, np.histogram(y, edges, density=True)[0])


rounded_truths = pytest.mark.parametrize(
    "truth", [stats.norm(50, 5), stats.gamma(4, scale=10), stats.expon(0, 3)]
)


@rounded_truths
@pytest.mark.parametrize("n", [5_000, 200_000])
@pytest.mark.parametrize("decimals", [1, 2, 12])
@pytest.mark.parametrize("share", [0.002, 0.01, 0.1, 0.5, 0.8])
def test_strays_and_mixed_precision(rng, truth, n, decimals, share):
    x = truth.rvs(n, random_state=rng)
    y = np.where(rng.random(n) < share, x.round(decimals), x.round())
    assert_as_good_as_whole_numbers(x, y, truth)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("per_unit", [(1, 2), (1, 10, 100), (0.2, 1)])
def test_several_precisions(rng, per_unit, dtype):
    x, scale = rng.normal(50, 5, 50_000), rng.choice(per_unit, 50_000) / per_unit[0]
    y = ((x * scale).round() / scale / 10).astype(dtype)
    density, edges = histogram(y)
    assert distance(density, edges, stats.norm(5, 0.5)) < 0.03
    assert np.abs(np.unique(y)[:, None] - edges).min() > 1e-4


@pytest.mark.parametrize("strays", [False, True])
@pytest.mark.parametrize(("factor", "decimals"), [(1 / 60, 2), (2.54, 0), (0.4536, 1)])
def test_converted_and_rounded_again(rng, factor, decimals, strays):
    x = rng.gamma(4, 10, 50_000)
    y = (x.round() * factor).round(decimals) / factor
    if strays:
        y[::300] = x[::300]
    assert_as_good_as_whole_numbers(x, y, stats.gamma(4, scale=10))


def test_differences_of_rounded_float32_make_no_comb(rng):
    x, before = rng.normal(size=20_000).round(3), rng.random(20_000)
    noisy = np.float32(before + x) - np.float32(before)
    assert histogram(noisy)[0].size < 1.3 * histogram(x)[0].size


def test_strays_on_an_uneven_grid(rng):
    x = rng.lognormal(size=20_000)
    y = np.array([float(f"{value:.2g}") for value in x])
    y[::200] = x[::200]
    assert distance(*histogram(y), stats.lognorm(1)) < 0.05


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_few_rounded_values_do_not_blur_the_rest(rng, dtype):
    x = rng.normal(50, 2, 300_000).astype(dtype)
    x[::100] = x[::100].round()
    assert distance(*histogram(x), stats.norm(50, 2)) < 0.025


def test_evenly_spaced_peaks_are_not_rounding(rng):
    x = (rng.integers(12, size=20_000) + rng.normal(0, 0.15, 20_000)).round(1)
    heights = stats.rv_histogram(histogram(x), density=True).pdf
    assert (heights(np.arange(11)) > 10 * heights(np.arange(11) + 0.5)).all()


def test_ratios_of_small_counts_are_not_rounding(rng):
    trials = rng.integers(1, 20, 20_000)
    x = rng.binomial(trials, 0.4) / trials
    fitted = histogram(x)
    assert stray(*fitted, x) <= 0.025
    assert all(has_own_bin(*fitted, x, atom) for atom in (0, 1 / 3, 1 / 2))


def test_short_scale_with_strays(rng):
    x = rng.choice(4, 5000, p=[0.1, 0.2, 0.4, 0.3]).astype(float)
    x[::100] = rng.uniform(0, 3, 50)
    assert_allclose(histogram(x)[1], [0, 0.5, 1.5, 2.5, 3.5], atol=1e-3)


def test_half_stars_keep_their_bins():
    counts = np.array([1, 3, 2, 7, 5, 20, 13, 27, 8, 14]) * 1000
    assert_allclose(histogram(np.arange(1, 11) / 2, counts)[0], counts / 50_000)


@both_solvers
def test_zeros_get_their_own_narrow_bin(rng, solver):
    x = rng.exponential(size=5000) * (rng.random(5000) < 0.4)
    density, edges = histogram(x, solver=solver)
    assert edges[0] < 0 < edges[1] < 0.01
    assert density[0] * (edges[1] - edges[0]) == pytest.approx(np.mean(x == 0))
    assert density.size > 5


def test_far_sentinel_is_narrow(rng):
    _, edges = histogram(np.r_[rng.normal(size=2000), [-999] * 100])
    assert_allclose(edges[:2], -999, atol=1)


def test_ends_do_not_cross_zero(rng):
    for _ in range(30):
        x = rng.exponential(size=300)
        assert histogram(x)[1][0] >= 0 >= histogram(-x)[1][-1]


@both_solvers
@pytest.mark.parametrize("decimals", [1, 12])
def test_weights_are_repeats_and_nan_is_dropped(rng, solver, decimals):
    x, weights = rng.normal(size=2000).round(decimals), rng.integers(0, 4, 2000)
    x[::7] = np.nan
    repeated = rng.permutation(np.repeat(x, weights))
    assert_same(
        histogram(x, weights, solver=solver),
        histogram(repeated[~np.isnan(repeated)], solver=solver),
    )


@pytest.mark.parametrize("weight", [1e-300, 1 / 3000, 1000, 1e300])
def test_equal_weights_of_any_size_change_nothing(rng, weight):
    x = rng.normal(size=3000)
    assert_same(histogram(x, np.full(3000, weight)), histogram(x))


@pytest.mark.parametrize("whole", [False, True])
def test_importance_weights_make_no_spikes(rng, whole):
    x = rng.normal(size=20_000)
    weights = 100 * np.exp(x)
    density, edges = histogram(x, np.ceil(weights) if whole else weights)
    assert distance(density, edges, stats.norm(1)) < 0.08
    assert density.max() < 0.6


def test_table_of_frequencies_keeps_its_shape():
    shares = [0.05, 0.1, 0.4, 0.3, 0.1, 0.05]
    assert_same(histogram(range(6), shares), (shares, np.arange(7) - 0.5))


def test_n_pieces_and_epsilon_coarsen(rng):
    x = rng.normal(size=20_000)
    fine = histogram(x)
    assert [histogram(x, n_pieces=k)[0].size for k in (1, 7)] == [1, 7]
    assert_same(histogram(x, n_pieces=1000), fine)
    coarse = histogram(x, epsilon=0.05)
    assert coarse[0].size < fine[0].size / 2
    assert distance(*coarse, stats.rv_histogram(fine, density=True)) <= 0.05


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda x: [*x, None],
        pd.Series,
        pl.Series,
        np.float32,
        np.uint8,
        lambda x: x[:, None],
        lambda x: x.astype(">f8"),
        lambda x: np.ma.masked_equal(np.r_[x, -1], -1),
        lambda x: pd.Series([*x, None], dtype="Int64"),
        lambda x: pl.Series([*x.tolist(), None]),
    ],
)
def test_any_container_gives_the_same_histogram(rng, wrap):
    x = rng.poisson(20, 500)
    assert_same(histogram(wrap(x)), histogram(x.astype(float)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.array([])}, "no value"),
        ({"x": [np.nan]}, "all NaN"),
        ({"x": [1, np.nan], "weights": [0, 1]}, "zero weight"),
        ({"x": [1, np.inf]}, "infinity"),
        ({"x": [-1e308, 1e308]}, "beyond"),
        ({"x": np.ones((3, 2))}, "one column"),
        ({"x": np.array(["2020-01-01", "NaT"], "M8[D]")}, "Convert dates"),
        ({"x": [1, 2], "weights": [1, -1]}, "negative"),
        ({"x": [1], "n_pieces": 0}, "n_pieces"),
        ({"x": [1], "epsilon": 1}, "epsilon"),
        ({"x": [1], "solver": "lp"}, "solver"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        histogram(**arguments)


def test_date_columns_are_refused(library):
    frame = library.DataFrame({"day": np.array(["2020-01-01", "NaT"], "M8[ms]")})
    with pytest.raises(ValueError, match="Convert dates"):
        VariableWidthHistogram().fit(frame)


def test_failed_fit_keeps_the_model(rng):
    X = rng.normal(size=(200, 2))
    model = VariableWidthHistogram().fit(X)
    before = model.transform(X)
    with pytest.raises(ValueError, match="Column 2 .* all NaN"):
        model.fit(np.c_[X, np.full(200, np.nan)])
    assert_array_equal(model.transform(X), before)


@pytest.mark.parametrize("strategy", ["quantile", "density"])
def test_transform_agrees_with_digitize(rng, strategy):
    X = np.c_[rng.normal(size=900), rng.exponential(size=900), np.ones(900)]
    model = VariableWidthHistogram(strategy=strategy).fit(X)
    numbered = model.code_edges_ if strategy == "quantile" else model.bin_edges_
    for j, edges in enumerate(numbered):
        points = np.r_[X[:, j], edges, -1e9, 1e9]
        codes = model.transform(np.tile(points[:, None], 3))[:, j]
        assert_array_equal(codes, np.digitize(points, edges[1:-1]))
    X[::5, 1] = np.nan
    codes = model.transform(X)
    assert_array_equal(np.isnan(codes), np.isnan(X))
    assert_array_equal(model.transform(model.inverse_transform(codes)), codes)
    with pytest.raises(ValueError, match="Column 2 has bin numbers 0 to 0"):
        model.inverse_transform([[0, 0, 1]])


def test_scores_are_a_density_and_finite_everywhere(rng):
    model = VariableWidthHistogram().fit(
        np.r_[rng.random(30), 3 + rng.random(30)][:, None]
    )
    edges = np.r_[-np.inf, model.bin_edges_[0], np.inf]
    masses = [
        integrate.quad(lambda x: np.exp(model.score([[x]])), low, high)[0]
        for low, high in zip(edges, edges[1:], strict=False)
    ]
    assert sum(masses) == pytest.approx(1)
    assert np.isfinite(model.score_samples([[2], [-1e308], [1e308]])).all()
    assert model.score_samples([[np.nan]]) == 0


def test_columns_are_independent(rng):
    X = np.c_[rng.normal(size=500), rng.poisson(3, 500)]
    alone = [VariableWidthHistogram().fit(x).score_samples(x) for x in np.hsplit(X, 2)]
    assert_allclose(VariableWidthHistogram().fit(X).score_samples(X), sum(alone))


def test_cdf_and_sample_follow_the_histogram(rng):
    model = VariableWidthHistogram().fit(
        np.r_[rng.random(900), 5 + rng.random(300)][:, None]
    )
    truth = stats.rv_histogram((model.densities_[0], model.bin_edges_[0]), density=True)
    points = np.r_[np.linspace(-1, 7, 50), np.nan][:, None]
    assert_allclose(model.cdf(points), truth.cdf(points), atol=1e-12)
    assert (
        stats.kstest(model.sample(5000, random_state=0)[:, 0], truth.cdf).pvalue > 0.01
    )


def test_dataframes_in_and_out_after_pickling(rng, library):
    frame = library.DataFrame({"size": rng.lognormal(size=300), "age": np.arange(300)})
    model = VariableWidthHistogram().set_output(transform=library.__name__).fit(frame)
    stored = pickle.dumps(model)
    assert b"skmixture._" not in stored
    codes = pickle.loads(stored).transform(frame)
    assert isinstance(codes, library.DataFrame)
    assert list(codes.columns) == ["size", "age"]
    plain = VariableWidthHistogram().fit_transform(frame.to_numpy())
    assert_array_equal(codes.to_numpy(), plain)
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[["age", "size"]])


def test_pipeline_learns_a_band(rng):
    X = rng.normal(size=(2000, 1))
    y = np.abs(X[:, 0]) < 0.7
    steps = VariableWidthHistogram(), OneHotEncoder(), LogisticRegression()
    assert make_pipeline(*steps).fit(X, y).score(X, y) > 0.9


def test_grid_search_routes_weights(rng):
    X = rng.random((3000, 1))
    weights = np.where(X[:, 0] < 0.5, 4, 1)
    with sklearn.config_context(enable_metadata_routing=True):
        model = VariableWidthHistogram().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        search = GridSearchCV(model, {"n_pieces": [1, 2]}).fit(X, sample_weight=weights)
    assert_allclose(search.best_estimator_.densities_[0], [1.6, 0.4], atol=0.06)


def heap(rng, x, steps, shares):
    """Round each value to one of several steps, as people do."""
    step = rng.choice(steps, x.size, p=shares)
    return (x / step).round() * step


def hours_worked(rng):
    part_time = heap(
        rng, rng.normal(34, 12, 20_000).clip(1), [1, 5, 10], [0.3, 0.5, 0.2]
    )
    return np.choose(rng.choice(3, 20_000, p=[0.3, 0.35, 0.35]), [0, 40, part_time])


def budgets(rng):
    x = np.exp(rng.normal(14.5, 2.2, 5000))
    return (
        heap(rng, x / (size := 10 ** np.floor(np.log10(x))), [1, 0.1], [0.6, 0.4])
        * size
    )


def debts(rng):
    x = heap(rng, rng.lognormal(7, 1.1, 4500), [1, 100, 500], [0.2, 0.5, 0.3])
    return x * (rng.random(4500) < 0.18)


def loans(rng):
    x = rng.gamma(3, 5000, 10_000)
    return heap(rng, x, [25, 1000, 5000], [0.3, 0.4, 0.3]).clip(1000, 35_000)


def thermometer(rng):
    marks = rng.choice(
        [0, 15, 30, 40, 50, 60, 70, 85, 97],
        30_000,
        p=np.array([4, 4, 6, 9, 20, 16, 17, 14, 10]) / 100,
    )
    return np.where(rng.random(30_000) < 0.95, marks, rng.integers(0, 98, 30_000))


def regional_rates(rng):
    return rng.choice(rng.lognormal(size=40), 5000, p=rng.dirichlet(np.ones(40)))


@both_solvers
@pytest.mark.parametrize(
    "make", [hours_worked, budgets, debts, loans, thermometer, regional_rates]
)
def test_heaped_columns_stay_in_the_band_and_above_zero(rng, make, solver):
    x = make(rng)
    density, edges = histogram(x, solver=solver)
    assert stray(density, edges, x) <= 0.025
    assert edges[0] >= -np.diff(np.unique(x)).min() / 2
    assert solver == "merge" or 4 <= density.size < 40


def test_atoms_among_heaps_get_their_own_bins(rng):
    x = hours_worked(rng)
    assert has_own_bin(*histogram(x), x, 0) and has_own_bin(*histogram(x), x, 40)
    assert has_own_bin(*histogram(y := debts(rng)), y, 0)


def test_a_long_heaped_tail_leaves_small_values_resolved(rng):
    density, edges = histogram(budgets(rng))
    assert (density * np.diff(edges)).max() < 0.25


@pytest.mark.parametrize("n", [2000, 20_000])
@pytest.mark.parametrize("decimals", [1, 2, 12])
def test_survey_weights_and_joins_add_no_bins(rng, n, decimals):
    x = rng.normal(size=n).round(decimals)
    plain = histogram(x)[0].size
    survey = histogram(x, rng.integers(500, 1500, n))
    for density, edges in survey, histogram(np.repeat(x, 10)):
        assert plain / 1.5 < density.size < 1.5 * plain
        assert distance(density, edges, stats.norm()) < 0.06


def test_fifty_values_show_two_humps(rng):
    found = []
    for _ in range(200):
        x = rng.normal(size=50) + rng.choice([-2, 2], 50)
        left, dip, right = np.split(
            stats.rv_histogram(histogram(x), density=True).pdf(np.arange(-12, 13) / 4),
            [8, 17],
        )
        found.append(dip.min() < 0.75 * min(left.max(), right.max()))
    assert np.mean(found) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_nanosecond_timestamps_are_binned_as_their_offsets(seed):
    edges = np.array([0, 300_000, 500_000, 1_000_000])
    truth = stats.rv_histogram(([3, 6, 1], edges), density=False)
    offsets = truth.rvs(size=10_000, random_state=seed).astype(np.int64)
    start = 1_700_000_000_000_000_000
    assert_allclose(histogram(start + offsets)[1] - start, edges, atol=3000)


@both_solvers
@pytest.mark.parametrize("share", [0.5, 0.01, 0.99])
def test_a_binary_column_keeps_both_codes(share, solver):
    X = (np.arange(1000)[:, None] < 1000 * share).astype(int)
    assert_array_equal(VariableWidthHistogram(solver=solver).fit_transform(X), X)


def test_flat_columns_are_one_bin_but_have_quantile_codes(rng):
    X = np.c_[rng.integers(18, 81, 3000), rng.random(3000)]
    model = VariableWidthHistogram().fit(X)
    assert_array_equal(model.n_bins_, 1)
    expected = KBinsDiscretizer(encode="ordinal").fit_transform(X)
    assert_array_equal(model.transform(X), expected)


def test_an_atom_gets_its_own_code(rng):
    X = rng.normal(size=(2000, 1)) * (rng.random((2000, 1)) < 0.15)
    assert_array_equal(VariableWidthHistogram().fit_transform(X), np.sign(X) + 1)


@pytest.mark.parametrize("most", [1, 2, 3, 7])
def test_n_pieces_limits_the_codes(rng, most):
    X = np.c_[rng.random(2000), hours_worked(rng)[:2000]]
    flat, heaped = VariableWidthHistogram(most).fit_transform(X).max(axis=0) + 1
    assert flat == most and min(most, 2) <= heaped <= most


def random_column(rng):
    n = int(10 ** rng.uniform(0, 3.7))
    draw = rng.choice([rng.normal, rng.standard_cauchy, rng.lognormal, rng.random])
    x = draw(size=n) ** rng.choice([1, 1, 1, 15])
    if rng.random() < 0.4:
        finer = rng.random(n) < rng.choice([0, 0, 0.01, 0.5])
        x = np.where(finer, x.round(rng.choice([4, 12])), x.round(rng.integers(0, 4)))
    if rng.random() < 0.3:
        x[rng.random(n) < rng.random()] = rng.choice([0, -999, x[0]])
    if rng.random() < 0.2:
        x = rng.choice(x[: rng.integers(1, 40)], n)
    x = x * 10.0 ** rng.choice([0, 0, 0, -9, 9, -150, 150]) + rng.choice(
        [0, 0, 1, 1e12]
    )
    if rng.random() < 0.1:
        x[: n // 2] = rng.normal(size=n // 2) * 10.0 ** rng.choice([-270, 270])
    if rng.random() < 0.2:
        x *= 1 + 2e-16 * rng.integers(-40, 40, n)
    return x


@both_solvers
@pytest.mark.parametrize("seed", [0, 1, 49, 123])  # the last two tie noisy zeros
def test_any_column_gives_its_own_counts_in_rising_bins(seed, solver):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        x = random_column(rng)
        x.flags.writeable = False
        weights = [None, rng.integers(1, 99, x.size), rng.lognormal(0, 4, x.size)]
        weights = weights[rng.integers(3)]
        n_pieces = rng.choice([None, None, 1, 5, 10**9])
        epsilon = rng.choice([None, None, 1e-9, 0.05, 0.99])
        model = VariableWidthHistogram(n_pieces, epsilon=epsilon, solver=solver)
        model.fit(x[:, None], sample_weight=weights)
        density, edges = model.densities_[0], model.bin_edges_[0]
        assert (np.diff(edges) > 0).all()
        assert edges[0] <= x.min() and x.max() <= edges[-1]
        assert density @ np.diff(edges) == pytest.approx(1)
        assert density.min() >= 0
        assert solver == "merge" or density.size <= (n_pieces or np.inf)
        assert np.isfinite(model.score_samples(x[:, None])).all()
        codes = model.transform(x[:, None])
        assert_array_equal(model.transform(model.inverse_transform(codes)), codes)
        # Values within rounding noise of an edge may count on either side of it.
        inner = edges[1:-1, None]
        shares = (
            np.full(x.size, 1 / x.size) if weights is None else weights / weights.sum()
        )
        least, most = (
            (x < inner + slack * np.abs(inner)) @ shares for slack in (-2e-11, 2e-11)
        )
        below = np.cumsum(density * np.diff(edges))[:-1]
        assert (least - 1e-9 <= below).all() and (below <= most + 1e-9).all()
