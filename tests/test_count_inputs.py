"""Input as users bring it, through every estimator of counts."""

import itertools
import multiprocessing
import pickle
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_info, threadpool_limits

from skmixture import (
    CoinMixtureEstimator,
    KSpikeMixtureEstimator,
    L1SphericalBasis,
    SnapshotMixtureEstimator,
)
from skmixture.datasets import make_blocks, make_mixture

MIXTURES = [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
mixtures = pytest.mark.parametrize("Estimator", MIXTURES)
everything = pytest.mark.parametrize("Estimator", [*MIXTURES, L1SphericalBasis])
BLOCKS = make_blocks()[1].atoms


def block_error(topics):
    """Return the worst L1 distance from a true block to its nearest topic."""
    return np.abs(BLOCKS[:, None] - topics[:, :30]).sum(axis=2).min(axis=1).max()


@mixtures
def test_score_rises_to_the_true_number_and_no_further(Estimator, blocks):
    search = GridSearchCV(
        Estimator(prune=True), {"n_components": [1, 2, 3, 6, 12]}, cv=3
    )
    scores = search.fit(blocks).cv_results_["mean_test_score"]
    assert scores[0] + 5 < scores[1] < scores[2] - 5
    assert scores[3:].max() < scores[2] + 0.02


@mixtures
def test_one_component_is_the_smoothed_unigram_model(Estimator, blocks):
    model = Estimator(1).fit(blocks)
    smoothed = np.ravel(blocks.sum(axis=0)) + model.topic_word_prior_
    smoothed /= smoothed.sum()
    assert_allclose(model.components_[0], smoothed, rtol=1e-6)
    expected = np.exp(-(blocks @ np.log(smoothed)).sum() / blocks.sum())
    if Estimator is SnapshotMixtureEstimator:  # one cluster is also dispersed
        assert model.perplexity(blocks) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        SnapshotMixtureEstimator(3),
        SnapshotMixtureEstimator(3, solver="projection"),
        KSpikeMixtureEstimator(3),
        CoinMixtureEstimator(),
    ],
)
@pytest.mark.parametrize("length", [1, 4])
def test_probabilities_of_all_documents_sum_to_nearly_one(model, length):
    X, _ = make_mixture(2000, 5, 3, n_words=30)
    words = itertools.combinations_with_replacement(range(6), length)
    documents = [np.bincount(document, minlength=6) for document in words]
    model.fit(np.pad(X.toarray(), [(0, 0), (0, 1)]))  # one word is never seen
    assert 0.95 < np.exp(model.score_samples(documents)).sum() <= 1.01


@mixtures
def test_a_row_does_not_depend_on_the_others(Estimator):
    X, _ = make_mixture(3000, n_components=8)
    model = Estimator(8).fit(X)
    assert model.perplexity(sparse.vstack([X, X])) == pytest.approx(model.perplexity(X))
    assert_allclose(model.transform(X[7]), model.transform(X)[7:8], atol=1e-10)
    assert_allclose(model.score_samples(X[7]), model.score_samples(X)[7:8], atol=1e-9)


@mixtures
def test_empty_and_one_word_rows(Estimator, blocks):
    X = sparse.vstack([np.zeros((1, 30)), np.eye(30)[:1], blocks], format="csr")
    model = Estimator(3).fit(X)
    assert_allclose(model.transform(X).sum(axis=1), 1)
    assert_allclose(model.transform(X[0])[0], model.weights_)
    assert model.score_samples(X[0]) == pytest.approx(0, abs=1e-12)


@everything
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (0, "no counts"),
        (-1, "Negative"),
        (np.nan, "NaN"),
        (np.inf, "inf"),
        (1e16, "at most"),
        (1e-40, "scale X up"),
    ],
)
def test_bad_values_name_their_cause_and_lose_nothing(Estimator, blocks, value, cause):
    model = Estimator(3).fit(blocks)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.fit(np.full((4, 5), value))
    assert pickle.dumps(model) == before


@everything
@pytest.mark.parametrize(
    "parameters",
    [
        {"n_components": 0},
        {"n_components": 10**6},
        {"epsilon": 0},
        {"epsilon": np.nan},
        {"aperture": 0},
        {"n_jobs": 0},
    ],
)
def test_bad_parameters_are_named(Estimator, blocks, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Estimator(**parameters).fit(blocks)


@mixtures
def test_coordinates_are_not_counts(Estimator):
    with pytest.raises(ValueError, match="Pass counts.*built in"):
        make_pipeline(L1SphericalBasis(3), Estimator(3)).fit(make_mixture()[0])


@mixtures
def test_single_words_fit_the_mean_and_warn(Estimator):
    X = np.eye(3)[[0] * 600 + [1] * 300 + [2] * 100]
    with pytest.warns(UserWarning, match="nothing more can be learned"):
        model = Estimator(3).fit(X)
    assert_allclose(model.mixing_measure_.mean(), [0.6, 0.3, 0.1], atol=0.01)


@mixtures
@pytest.mark.parametrize(
    "scale",
    [
        TfidfTransformer().fit_transform,
        lambda X: normalize(X, "l1"),
        lambda X: X * 1e-6,
    ],
)
def test_fractional_counts_still_find_the_blocks(Estimator, blocks, scale):
    model = Estimator(3).fit(scale(blocks))
    assert block_error(model.components_) < 0.15
    assert np.median(model.transform(scale(blocks)).max(axis=1)) > 0.8


@everything
@pytest.mark.parametrize("aperture", [None, 50])
@pytest.mark.parametrize(
    "X",
    [
        np.array([[2**30] * 3], np.int32),
        np.array([[200, 200]], np.uint8),
        np.array([[10**15, 1], [1, 10**15]]),
        np.tri(4, dtype=bool),
        np.tri(4, dtype=np.float16),
        sparse.coo_array((np.uint8([200, 200, 9]), ([0, 0, 0], [0, 0, 1]))),
    ],
)
def test_small_and_large_dtypes_do_not_overflow(Estimator, X, aperture):
    clean = X.astype(float) if isinstance(X, np.ndarray) else np.array([[400.0, 9]])
    result = Estimator(2, aperture=aperture).fit_transform(X)
    assert np.isfinite(result).all()
    assert_array_equal(result, Estimator(2, aperture=aperture).fit_transform(clean))


@everything
def test_untidy_read_only_csr_is_left_as_it_was(Estimator, blocks):
    rows = [np.r_[r.indices[::-1], r.indices, 0] for r in blocks]
    values = [np.r_[r.data[::-1] - 1, np.ones_like(r.data), 0] for r in blocks]
    X = sparse.csr_matrix(blocks.shape)
    X.data, X.indices = np.concatenate(values), np.concatenate(rows).astype(np.int64)
    X.indptr = np.cumsum([0, *map(len, rows)])
    X.has_canonical_format = X.has_sorted_indices = False
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    assert_array_equal(
        Estimator(3).fit_transform(X), Estimator(3).fit_transform(blocks)
    )
    assert_array_equal(X.indices, np.concatenate(rows))


@everything
def test_a_hashed_matrix_needs_no_documents_by_words_array(Estimator, blocks):
    X = sparse.csr_array(
        (blocks.data, blocks.indices * 30_000, blocks.indptr), (300, 2**20)
    )
    Estimator(3).fit_transform(blocks)  # compile
    tracemalloc.start()
    result = Estimator(3).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250 * 2**20  # documents x words would be 2,400 MiB
    assert_allclose(result, Estimator(3).fit_transform(blocks), atol=0.02)


@mixtures
@pytest.mark.parametrize("n_components", [4, 12, 50, 400])
def test_surplus_components_have_little_weight(Estimator, blocks, n_components):
    model = Estimator(n_components, prune=True).fit(blocks)
    assert model.n_components_ == 3
    assert block_error(model.components_[:3]) < 0.1
    assert model.transform(blocks)[:, 3:].sum(axis=1).mean() < 0.01
    assert model.components_.min() > 0


@mixtures
def test_copies_of_one_document(Estimator):
    X = np.tile([5, 3, 2, 0], (50, 1))
    model = Estimator(5, prune=True).fit(X)
    assert model.weights_[0] > 0.99
    assert_allclose(model.components_[0], [0.5, 0.3, 0.2, 0], atol=0.01)


@mixtures
def test_an_unseen_word_is_scored_and_otherwise_ignored(Estimator, blocks):
    model = Estimator(3).fit(sparse.hstack([blocks, np.zeros((300, 1))]))
    unseen = 5 * np.eye(31)[-1:]
    assert np.isfinite(model.score(unseen))
    assert_allclose(model.transform(unseen)[0], model.weights_)


@everything
def test_a_giant_document_does_not_take_over(Estimator, blocks):
    giant = np.random.default_rng(0).multinomial(300_000, np.arange(30) / 435)
    model = Estimator(3).fit(sparse.vstack([blocks, giant[None]]))
    assert block_error(model.inverse_transform(model.transform(30 * BLOCKS))) < 0.15


@everything
@pytest.mark.parametrize("aperture", [None, 12])
def test_row_order_threads_and_weights_change_nothing(Estimator, aperture):
    X, _ = make_mixture(6000, n_components=8)
    rng = np.random.default_rng(0)
    weights = rng.integers(3, size=6000)
    repeated = X[rng.permutation(np.repeat(np.arange(6000), weights))]
    with threadpool_limits(1):
        a = Estimator(8, aperture=aperture, n_jobs=1).fit(X, sample_weight=weights)
    b = Estimator(8, aperture=aperture, n_jobs=3).fit(repeated)
    assert_array_equal(a.components_, b.components_)
    assert_array_equal(a.transform(X), b.transform(X))


@mixtures
def test_normalised_weights_are_not_taken_for_one_document(Estimator, blocks):
    weighted = Estimator(3).fit(blocks, sample_weight=np.full(300, 1 / 256))
    assert_array_equal(weighted.components_, Estimator(3).fit(blocks).components_)


@everything
def test_fractional_weights_on_equal_rows_in_any_order(Estimator, blocks):
    rng = np.random.default_rng(0)
    X, weights, order = (
        blocks[np.arange(900) % 90],
        rng.random(900),
        rng.permutation(900),
    )
    shuffled = Estimator(3).fit(X[order], sample_weight=weights[order])
    assert_array_equal(
        Estimator(3).fit(X, None, weights).components_, shuffled.components_
    )


def fit_components(Estimator):
    return Estimator(3, n_jobs=2).fit(make_mixture(4000)[0]).components_


@everything
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="no fork"
)
def test_fit_in_a_forked_child(Estimator):
    in_parent = fit_components(Estimator)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(
            pool.apply_async(fit_components, [Estimator]).get(60), in_parent
        )


@everything
def test_transform_from_threads_leaves_blas_as_it_was(Estimator, blocks):
    model, before = Estimator(3).fit(blocks), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.transform, [blocks] * 40):
            assert_array_equal(result, model.transform(blocks))
    assert threadpool_info() == before


@mixtures
def test_an_interrupted_fit_keeps_the_model(Estimator, blocks, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    model = Estimator(3).fit(blocks)
    before = pickle.dumps(model)
    monkeypatch.setattr("skmixture._core.progress.Progress.__call__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(make_mixture()[0])
    assert pickle.dumps(model) == before


@everything
@pytest.mark.parametrize("epsilon", [1e-9, 1.0])
def test_extreme_resolutions_are_served(Estimator, blocks, epsilon):
    assert np.isfinite(Estimator(3, epsilon=epsilon).fit_transform(blocks)).all()


@everything
def test_data_frames_in_and_out(Estimator, blocks, library):
    frame = library.DataFrame(
        {f"w{i}": column for i, column in enumerate(blocks.T.toarray())}
    )
    model = Estimator(3).set_output(transform=library.__name__)
    result = model.fit_transform(frame)
    assert isinstance(result, library.DataFrame)
    assert list(result.columns) == [
        f"{Estimator.__name__.lower()}{j}" for j in range(3)
    ]
    assert_array_equal(result.to_numpy(), Estimator(3).fit_transform(blocks))
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[list(frame.columns)[::-1]])


@everything
def test_sample_weight_is_routed(Estimator, blocks):
    weights = np.arange(300) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Estimator(3).set_fit_request(sample_weight=True))
        routed = pipeline.fit_transform(blocks, sample_weight=weights)
    assert_array_equal(
        routed, Estimator(3).fit(blocks, None, weights).transform(blocks)
    )


@everything
def test_pickles_use_public_names_and_round_trip(Estimator, blocks, tmp_path):
    model = Estimator(3).fit(blocks)
    assert b"skmixture." not in pickle.dumps(model)
    joblib.dump(model, tmp_path / "model")
    for copy in (
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model", "r"),
    ):
        assert_array_equal(copy.transform(blocks), model.transform(blocks))


@mixtures
def test_samples_follow_the_model(Estimator, blocks):
    model = Estimator(3).fit(blocks)
    drawn = model.sample(500, n_words=np.tile([20, 200], 250), random_state=0)
    assert drawn.format == "csr"
    assert_array_equal(np.ravel(drawn.sum(axis=1)), np.tile([20, 200], 250))
    assert block_error(Estimator(3).fit(drawn).components_) < 0.15


@mixtures
def test_verbose_reports_pass_objective_and_time(Estimator, blocks, capsys):
    Estimator(3).fit(blocks)
    assert not capsys.readouterr().out
    Estimator(3, verbose=1).fit(blocks)
    assert re.search(
        r"pass 1: objective -[\d.]+, about [\d.]+ s left", capsys.readouterr().out
    )


@everything
@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_random_input_gives_normalised_output(Estimator, seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 7, 30, 200], 2)
    X = rng.poisson(rng.gamma(0.3, 10.0 ** rng.integers(-1, 5), shape))
    X = [X, X > 0, X.astype(np.float32), X * rng.random(shape), X * 1e-4][
        rng.integers(5)
    ]
    X[0, 0] = 1
    formats = [np.asfortranarray, sparse.csc_array, sparse.lil_matrix, pd.DataFrame]
    X = formats[rng.integers(4)](X)
    model = Estimator(
        rng.choice([1, 2, 5, 9, 40]),
        aperture=rng.choice([None, None, 1, 2, 10]),
        epsilon=rng.choice([1e-4, 0.02, 0.9]),
    )
    if Estimator is SnapshotMixtureEstimator:
        model.set_params(solver=str(rng.choice(["auto", "auto", "projection"])))
    if getattr(model, "solver", None) == "auto":
        model.set_params(
            learning_method=str(rng.choice(["batch", "online"])),
            max_iter=rng.choice([0, 1, 100]),
        )
    model.fit(
        X, sample_weight=10 ** rng.normal(size=shape[0]) if seed % 3 == 0 else None
    )
    assert_allclose(model.inverse_transform(model.transform(X)).sum(axis=1), 1)
    if Estimator in MIXTURES:
        for _ in range(2):
            assert_allclose(model.transform(X).sum(axis=1), 1)
            assert_allclose(model.components_.sum(axis=1), 1, rtol=1e-5)
            assert np.isfinite(model.score_samples(X)).all()
            model.partial_fit(X)
