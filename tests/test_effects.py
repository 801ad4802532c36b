"""`topic_effects`, against textbook formulas and simulated truths."""

import datetime

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline

from skmixture import KSpikeMixtureEstimator, SnapshotMixtureEstimator, topic_effects
from skmixture._inspect.regression import Regression
from skmixture.datasets import make_spikes, make_topics
from skmixture.plot import TopicEffectsDisplay

TOPICS = make_topics(3, 200)


class Known(BaseEstimator):
    """The true topics, as if fitted to so many documents."""

    def fit(self, topics=TOPICS, n_documents=1e15):
        self.components_ = np.asarray(topics, float)
        self.effective_documents_ = n_documents
        return self

    def transform(self, X):
        weights = np.ones((X.shape[0], len(self.components_)))
        for _ in range(10):
            ratios = X.toarray() / (weights @ self.components_ + 1e-300)
            weights = 1 / 3 + weights * (ratios @ self.components_.T)
        return weights


def draw(shift, n_words, seed=0, topics=TOPICS):
    """Draw documents whose first topic gains `shift` at the cost of the second."""
    rng = np.random.default_rng(seed)
    mixes = rng.gamma(1 / 3 + np.outer(shift, [1, -1, 0]))
    mixes /= mixes.sum(axis=1, keepdims=True)
    return rng.multinomial(n_words, mixes @ topics)


def assert_same(a, b):
    for name in ("estimate", "std_error", "lower", "upper", "p_value"):
        assert_allclose(a[name], b[name], rtol=1e-6, atol=1e-12)


SIDE = np.arange(300) % 2
X = draw(0.2 * SIDE, 30)


@pytest.mark.parametrize("sizes", [[1] * 30, [1, 1, 2, 5, 5, 7, 9]])
def test_the_sandwich_is_bell_and_mccaffreys(sizes):
    rng, clusters = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    design, y = rng.normal(size=(30, 3)), rng.normal(size=(30, 2))
    weights, contrast = rng.uniform(1, 3, 30), np.array([0.0, 1, -2])
    fit = Regression(design, list("abc"), y, weights, clusters, np.ones(len(sizes)))

    design, y = design * weights[:, None] ** 0.5, y * weights[:, None] ** 0.5
    inverse = np.linalg.pinv(design)
    residual_maker, columns = np.eye(30) - design @ inverse, []
    for rows in clusters == np.arange(len(sizes))[:, None]:
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        root = vectors / values**0.5 @ vectors.T
        columns.append(residual_maker[:, rows] @ root @ (contrast @ inverse)[rows])
    values = np.linalg.eigvalsh(np.inner(columns, columns))
    variances, degrees = fit.variances(contrast)
    assert_allclose(fit.coefficients, inverse @ y)
    assert_allclose(variances, ((np.array(columns) @ y) ** 2).sum(axis=0))
    assert degrees == pytest.approx(values.sum() ** 2 / (values**2).sum())


def test_disjoint_topics_give_a_t_test_of_word_shares():
    topics = np.kron(np.eye(3), np.full(20, 1 / 20))
    counts = draw(0.05 * SIDE, 30, topics=topics)
    table = topic_effects(Known().fit(topics), counts, SIDE, level=0.9)
    shares = counts[:, :20].sum(axis=1) / 30
    test = stats.ttest_ind(shares[SIDE == 1], shares[SIDE == 0])
    assert table["p_value"][1] == pytest.approx(test.pvalue, rel=0.02)
    assert_allclose(
        [table["lower"][1], table["upper"][1]], test.confidence_interval(0.9), atol=2e-4
    )
    assert_array_equal(table["topic"], [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize("n_words", [10, 50])
def test_fitted_topics_recover_an_effect_that_transform_understates(n_words):
    side = np.arange(6000) % 2
    counts = draw(0.3 * (side - 0.5), n_words)
    model = SnapshotMixtureEstimator(3).fit(counts)
    effects = topic_effects(model, counts, side)["estimate"][1::2]
    assert_allclose(np.sort(effects), [-0.3, 0, 0.3], atol=0.025)
    assert (2 * (side - 0.5) @ model.transform(counts) / 3000).max() < effects.max()


def test_smoothing_does_not_stretch_effects():
    topics, side = np.kron(np.eye(2), np.full(500, 1 / 500)), np.arange(1000) % 2
    counts = np.random.default_rng(0).multinomial(10, topics[side])
    model = SnapshotMixtureEstimator(2, topic_word_prior=1).fit(counts)
    assert model.components_[:, :500].sum(axis=1).max() < 0.95
    assert_allclose(
        abs(topic_effects(model, counts, side)["estimate"][1::2]), 1, atol=0.04
    )


@pytest.mark.parametrize(
    "Estimator", [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
)
@pytest.mark.parametrize("unit, weight", [(4, 1), (1, 1024)])
def test_the_units_of_the_fit_change_no_effect(Estimator, unit, weight):
    X, _ = make_spikes(1500, 3000, n_words=12)
    z, model = np.ravel(X[:, :900].sum(axis=1)) > 3, Estimator(3)
    expected = topic_effects(model.fit(X), X, z)
    found = topic_effects(model.fit(unit * X, sample_weight=weight), unit * X, z)
    for column in "estimate", "std_error":
        assert_allclose(found[column], expected[column], rtol=0.01)


def test_clusters_of_tf_idf_give_true_effects():
    sizes, topics = [150, 375, 225, 375, 150, 225], make_topics(3, 2000)
    rng, group = np.random.default_rng(0), np.arange(1500) >= 750
    counts = rng.multinomial(30, np.tile(topics, (2, 1)).repeat(sizes, axis=0))
    X = TfidfTransformer().fit_transform(counts)
    table = topic_effects(KSpikeMixtureEstimator(3).fit(X), X, group)
    assert_allclose(np.sort(table["estimate"][1::2]), [-0.3, 0, 0.3], atol=0.02)


def test_clustered_intervals_cover_with_few_groups():
    author, covered = np.arange(160) // 20, []
    for seed in range(80):
        tastes = np.random.default_rng(seed).uniform(-0.3, 0.3, 8)
        counts, side = draw(tastes[author], 40, seed), author < 3
        tables = [
            topic_effects(Known().fit(), counts, side, groups=g) for g in (author, None)
        ]
        covered.append([table["p_value"][1] > 0.05 for table in tables])
    clustered, plain = np.mean(covered, axis=0)
    assert clustered > 0.9 and plain < 0.75


def test_topics_from_fewer_documents_widen_real_effects_most():
    sure, unsure = (
        topic_effects(
            Known().fit(n_documents=n), X, {"a": SIDE, "b": np.arange(300) // 150}
        )
        for n in (1e15, 10)
    )
    ratios = unsure["std_error"] / sure["std_error"]
    assert_allclose(sure["estimate"], unsure["estimate"])
    assert ratios[1] > 1.1 > ratios[2] >= 1


@pytest.mark.parametrize("groups", [None, np.arange(300) // 10])
@pytest.mark.parametrize("n_words", [1, 30])
def test_a_weight_is_repetition_in_any_order(groups, n_words):
    rng, counts = np.random.default_rng(0), draw(0.2 * SIDE, n_words)
    weights = rng.integers(4, size=300)
    rows = rng.permutation(np.repeat(np.arange(300), weights))
    theirs = None if groups is None else groups[rows]
    assert_same(
        topic_effects(
            Known().fit(), counts, SIDE, groups=groups, sample_weight=weights
        ),
        topic_effects(Known().fit(), counts[rows], SIDE[rows], groups=theirs),
    )


def test_the_scale_of_weights_and_empty_rows_change_nothing():
    plain = topic_effects(Known().fit(), X, SIDE)
    for weight in (1e-3, 1000):
        assert_same(plain, topic_effects(Known().fit(), X, SIDE, sample_weight=weight))
    assert_same(
        plain,
        topic_effects(Known().fit(), np.pad(X, [(0, 5), (0, 0)]), [*SIDE, *[1] * 5]),
    )


def test_copies_that_chance_produces_count():
    topics = np.kron(np.eye(3), [0.5, 0.5])
    counts = draw(np.zeros(5000), 2, topics=topics)
    errors = topic_effects(Known().fit(topics), counts, None)["std_error"]
    assert errors[0] == pytest.approx(
        stats.sem(counts[:, :2].sum(axis=1) / 2), rel=0.05
    )


def test_words_that_the_model_never_saw_do_not_dilute_effects():
    model = KSpikeMixtureEstimator(3).fit(np.pad(X, [(0, 0), (0, 1)]))
    assert_same(
        *(topic_effects(model, np.column_stack([X, [n] * 300]), SIDE) for n in (0, 50))
    )


PARTY, AGE = np.array(["left", "right"])[SIDE].tolist(), np.arange(300) % 7


@pytest.mark.parametrize(
    "covariates",
    [
        pd.DataFrame({"party": PARTY, "age": AGE}, index=range(300, 0, -1)),
        pd.DataFrame({"party": PARTY, "age": AGE}).convert_dtypes(),
        pd.DataFrame({"party": pd.Categorical(SIDE), "age": AGE}),
        pl.DataFrame({"party": PARTY, "age": AGE}),
        pl.DataFrame({"party": pl.Series(PARTY, dtype=pl.Categorical), "age": AGE}),
        {"party": SIDE == 1, "age": np.datetime64("2020-02-27") + AGE},
        {"party": PARTY, "age": pd.to_datetime(AGE, unit="D", utc=True)},
        {"party": PARTY, "age": [datetime.date(2020, 1, 1 + day) for day in AGE]},
        list(zip(PARTY, AGE, strict=True)),
        sparse.csr_array(np.column_stack([SIDE, AGE])),
        np.rec.fromarrays([PARTY, AGE]),
    ],
)
def test_covariates_as_users_hold_them(covariates):
    expected = topic_effects(Known().fit(), X, np.column_stack([SIDE, AGE]))
    table = topic_effects(Known().fit(), X, covariates)
    assert_same(table, expected)
    assert pd.DataFrame(table).shape == pl.DataFrame(table).shape == (9, 7)


@pytest.mark.parametrize(
    "party",
    [
        pd.Series(pd.Categorical(PARTY, ["none", "right", "left"]), name="party"),
        pl.Series("party", PARTY, pl.Enum(["none", "right", "left"])),
    ],
)
def test_a_stated_order_sets_the_reference(party):
    table = topic_effects(Known().fit(), X, party)
    assert table["term"][:2].tolist() == ["intercept", "party[left]"]
    assert table["estimate"][1] < -0.1


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (SIDE[1:], "has shape .299,., but X has 300 rows"),
        ({"a": [*AGE[1:], np.nan]}, "'a' is missing or infinite in 1 rows.*row 299"),
        ({"a": [None, *PARTY[1:]]}, "'a' is missing"),
        (pd.Series([None, *PARTY[1:]], dtype="string"), "is missing"),
        ({"a": [*AGE[1:] / 2, "n/a"]}, "mixes numbers with values such as 'n/a'"),
        ({"a": [*AGE[1:].tolist(), "n/a"]}, "mixes numbers with values such as 'n/a'"),
        ({"a": np.ones(300)}, "'a' is the same in every row"),
        ({"a": PARTY, "b": 1 - SIDE}, "'b' is a combination"),
        ({"a": np.arange(300).astype(str)}, "300 levels in 300 rows"),
    ],
)
def test_bad_covariates_are_named(covariates, message):
    with pytest.raises(ValueError, match=message):
        topic_effects(Known().fit(), X, covariates)


def test_no_error_is_claimed_for_an_effect_that_rests_on_one_group():
    with pytest.warns(UserWarning, match="single group"):
        table = topic_effects(Known().fit(), X, PARTY, groups=PARTY)
    assert np.isnan(table["std_error"]).all()


def test_topics_that_words_cannot_tell_apart_get_no_effects():
    with pytest.warns(UserWarning, match="2 topics are copies or mixtures"):
        table = topic_effects(Known().fit([*TOPICS, TOPICS[2]]), X, SIDE)
    assert np.isnan(table["estimate"]).tolist() == [False] * 4 + [True] * 4


def test_a_spline_follows_a_curve():
    day = np.arange(6000) % 101
    counts = draw(0.3 * np.sin(np.pi * day / 100), 30)
    table = topic_effects(Known().fit(), counts, {"day": day}, splines=["day"])
    assert table["term"][1:5].tolist() == ["day[25]", "day[50]", "day[75]", "day[100]"]
    assert_allclose(table["estimate"][:5], [1 / 3, 0.21, 0.3, 0.21, 0], atol=0.04)
    display = TopicEffectsDisplay.from_estimator(
        Known().fit(), counts, {"side": day % 2, "day": day}, "day", splines="day"
    )
    plt.close(display.figure_)
    truth = 1 / 3 + 0.3 * np.sin(np.pi * display.values / 100)
    assert (
        abs(display.estimate[0] - truth) < display.upper[0] - display.lower[0]
    ).all()
    assert (display.upper - display.lower).max() < 0.1


def test_pictures_of_a_pipeline_show_its_table_and_keep_text_as_text():
    texts = [" ".join(rf"$\w{j}{{$" for j in np.repeat(range(200), row)) for row in X]
    model = make_pipeline(
        CountVectorizer(analyzer=str.split), SnapshotMixtureEstimator(3)
    )
    about = {
        r"$\a{$": np.array([r"$\b{$", r"$\c{$", "d"])[AGE % 3],
        r"$\e{$": np.datetime64("2020-01-01") + np.arange(300),
    }
    table = topic_effects(model.fit(texts), texts, about)
    differences, trends = (
        TopicEffectsDisplay.from_estimator(model, texts, about, name) for name in about
    )
    for display in (differences, trends):
        display.figure_.canvas.draw()
        plt.close(display.figure_)
    assert_allclose(differences.lower, table["lower"].reshape(3, 4)[:, 1:3])
    assert_allclose(np.ptp(trends.estimate, axis=1), 299 * abs(table["estimate"][3::4]))
    assert (len(differences.axes_), len(trends.axes_)) == (2, 3)
