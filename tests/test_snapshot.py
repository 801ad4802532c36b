"""The topic model, against plain NumPy, closed forms and known truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skmixture import MixingMeasure, SnapshotMixtureEstimator, top_words
from skmixture.datasets import (
    load_docstrings,
    make_blocks,
    make_documents,
    make_mixture,
)
from skmixture.metrics import completion_perplexity, transport_distance


def topic_error(found, true):
    return np.abs(true[:, None] - found).sum(axis=2).min(axis=1).max()


def test_the_score_peaks_at_the_true_number_of_topics():
    X, truth = make_mixture(1500, 600, 30, concentration=0.05, n_words=300)
    train, test = X[:1200], X[1200:]
    models = {
        k: SnapshotMixtureEstimator(k, prune=True).fit(train) for k in (15, 25, 30, 60)
    }
    scores = {k: model.score(test) for k, model in models.items()}
    assert scores[15] < scores[25] < scores[30] > scores[60] - 0.2
    assert models[60].n_components_ == 30
    assert topic_error(models[60].components_, truth.components) < 0.3

    # Even given our topics, LDA's usual bound on the same documents is looser.
    lda = LatentDirichletAllocation(30, max_iter=0).fit(train)
    lda.components_ = models[30].word_counts_.astype(float) + 1e-2
    lda.exp_dirichlet_component_ = models[30].components_
    usual = lda.score(test) - lda.score(0 * test[:1])
    assert models[30].perplexity(test) < np.exp(-usual / test.sum())


@pytest.mark.parametrize(("shape", "k"), [("ring", 3), ("curve", 4), ("blobs", 3)])
def test_the_measure_is_far_closer_than_any_dirichlet(shape, k):
    X, truth = make_mixture(12_000, 200, k, shape=shape, n_words=25, n_atoms=400)
    model = SnapshotMixtureEstimator(k).fit(X)
    rng = np.random.default_rng(0)
    dirichlet = min(
        transport_distance(
            truth,
            MixingMeasure(rng.dirichlet([a] * k, 500), components=truth.components),
        )
        for a in (0.03, 0.1, 0.3, 1, 2)
    )
    assert transport_distance(truth, model.mixing_measure_) < 0.65 * dirichlet
    assert model.background_weight_ < 0.1


def test_the_fitted_priors_follow_the_truth():
    fitted = [
        SnapshotMixtureEstimator(8)
        .fit(make_mixture(3000, 300, 8, concentration=a, n_words=100)[0])
        .doc_topic_prior_
        for a in (0.05, 0.5)
    ]
    assert 0.035 < fitted[0] < 0.1 and 0.35 < fitted[1] < 0.8


def test_given_priors_mean_what_they_do_in_lda(blocks):
    model = SnapshotMixtureEstimator(3, doc_topic_prior=0.7, topic_word_prior=2.0).fit(
        blocks
    )
    assert (model.doc_topic_prior_, model.topic_word_prior_) == (0.7, 2.0)
    smoothed = model.word_counts_ + 2.0
    assert_allclose(
        model.components_, smoothed / smoothed.sum(axis=1, keepdims=True), rtol=1e-6
    )
    assert_allclose(model.transform(blocks, normalize=False).sum(axis=1), 30 + 2.1)


def test_projection_improves_with_the_aperture():
    X, truth = make_mixture(3000, 100, shape="ring", n_words=1000, n_atoms=300)
    errors = [
        transport_distance(
            truth,
            SnapshotMixtureEstimator(3, solver="projection", aperture=K)
            .fit(X)
            .mixing_measure_,
        )
        for K in (10, 100, 1000)
    ]
    assert errors[0] > 2 * errors[1] > 3 * errors[2] and errors[2] < 0.04


def test_a_document_unlike_every_atom_is_judged_on_its_own(blocks):
    model = SnapshotMixtureEstimator(3).fit(blocks)
    assert_allclose(model.transform(np.full((1, 30), 20)), 1 / 3, atol=0.02)


def test_init_keeps_its_order(blocks):
    init = make_blocks()[1].atoms[[2, 0, 1]]
    model = SnapshotMixtureEstimator(3, init=init).fit(blocks)
    assert np.abs(model.components_ - init).sum(axis=1).max() < 0.1
    with pytest.raises(ValueError, match="init has shape"):
        SnapshotMixtureEstimator(2, init=init).fit(blocks)


@pytest.mark.filterwarnings("error")  # these counts also once swung until max_iter
def test_ranks_in_doubt_across_two_vector_widths():
    # Trial fits of different widths once shared each other's state.
    X, _ = make_mixture(300, 2000, 2, n_words=8)
    assert SnapshotMixtureEstimator(60, prune=True).fit(X).n_components_ <= 3


@pytest.mark.parametrize("solver", ["auto", "projection"])
@pytest.mark.parametrize("weight", [1, 10])
def test_copies_do_not_support_further_topics(blocks, solver, weight):
    model = SnapshotMixtureEstimator(8, prune=True, solver=solver).fit(
        blocks, sample_weight=weight
    )
    assert model.n_components_ == 3


def test_faint_topics_are_kept():
    rng = np.random.default_rng(0)
    truth = MixingMeasure(
        rng.dirichlet([0.3] * 5, 3000), components=rng.dirichlet([5] * 300, 5)
    )
    assert (
        SnapshotMixtureEstimator(8, prune=True)
        .fit(make_documents(truth, 3000, 50))
        .n_components_
        == 5
    )


def test_a_grid_search_on_real_text():
    texts = load_docstrings().data
    pipeline = make_pipeline(
        CountVectorizer(stop_words="english", min_df=3), SnapshotMixtureEstimator()
    )
    grid = {"aperture": [5, None], "epsilon": [0.02, 0.5], "n_components": [2, 12]}
    grid = {
        f"snapshotmixtureestimator__{name}": values for name, values in grid.items()
    }
    rows = np.arange(len(texts))
    search = GridSearchCV(
        pipeline, grid, cv=[(rows[rows % 4 > 0], rows[::4])], n_jobs=2
    ).fit(texts)
    assert len(set(search.cv_results_["mean_test_score"])) == 8
    assert (
        search.best_estimator_[-1].aperture,
        search.best_estimator_[-1].n_components,
    ) == (None, 12)
    assert any("filter" in words for words in top_words(search, relevance=0.6))


def test_real_text_is_predicted_better_than_by_lda():
    X = CountVectorizer(stop_words="english", min_df=3).fit_transform(
        load_docstrings().data
    )
    test = np.arange(X.shape[0]) % 5 == 0
    ours = SnapshotMixtureEstimator(10).fit(X[~test])
    lda = LatentDirichletAllocation(10, random_state=0).fit(X[~test])
    assert completion_perplexity(ours, X[test]) < completion_perplexity(lda, X[test])


@pytest.mark.filterwarnings("ignore")
def test_pyldavis_accepts_the_model():
    from pyLDAvis.lda_model import prepare

    vectoriser = CountVectorizer(stop_words="english", min_df=10)
    X = vectoriser.fit_transform(load_docstrings().data)
    model = SnapshotMixtureEstimator(
        n_components=4,
        max_iter=5,
        learning_method="online",
        learning_offset=50.0,
        random_state=0,
    ).fit(X)
    assert len(prepare(model, X, vectoriser, n_jobs=1).topic_order) == 4
    assert (np.diff(model.weights_) <= 0).all()
