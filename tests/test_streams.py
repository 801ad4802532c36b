"""partial_fit and online fits of the topic model and the spike model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skmixture import KSpikeMixtureEstimator, MixingMeasure, SnapshotMixtureEstimator
from skmixture.datasets import make_blocks, make_documents, make_mixture
from skmixture.metrics import completion_perplexity, transport_distance

mixtures = pytest.mark.parametrize(
    "Estimator", [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
)
BLOCKS = make_blocks()[1].atoms


def feed(model, X, size=500):
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize("first", [1, 500])
def test_one_pass_is_near_the_batch_fit(first):
    X, _ = make_mixture(9000, 1000, 12, concentration=0.1, n_words=50)
    batch = SnapshotMixtureEstimator(12).fit(X[:8000])
    stream = feed(SnapshotMixtureEstimator(12).partial_fit(X[:first]), X[first:8000])
    assert completion_perplexity(stream, X[8000:]) < 1.03 * completion_perplexity(
        batch, X[8000:]
    )


@mixtures
def test_an_online_fit_finds_the_blocks(Estimator, blocks):
    model = Estimator(3, learning_method="online", batch_size=50).fit(blocks)
    assert model.n_batch_iter_ == 1 + 6 * model.n_iter_
    assert np.abs(BLOCKS[:, None] - model.components_).sum(2).min(1).max() < 0.15
    assert (np.diff(model.weights_) <= 0).all()


@mixtures
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_order_holds_while_the_measure_follows_a_drift(Estimator, start):
    early, late = MixingMeasure(BLOCKS, [6, 3, 1]), MixingMeasure(BLOCKS, [1, 3, 6])
    model = getattr(Estimator(3, learning_decay=0.5), start)(
        make_documents(early, 500, 30)
    )
    feed(model, make_documents(late, 10_000, 30))
    assert np.abs(model.components_ - BLOCKS).sum(axis=1).max() < 0.1
    assert_allclose(model.weights_, late.weights, atol=0.06)
    assert transport_distance(model.mixing_measure_, late) < 0.15


def test_online_learning_needs_a_solver_that_iterates(blocks):
    with pytest.raises(ValueError, match="needs solver='auto'"):
        SnapshotMixtureEstimator(solver="projection", learning_method="online").fit(
            blocks
        )


@mixtures
@pytest.mark.parametrize(("k", "sorted_by_topic"), [(8, False), (3, True)])
def test_a_stream_neither_splits_nor_mixes_topics(Estimator, k, sorted_by_topic):
    X = make_blocks(9000)[0]
    order = np.argsort(X.indices[X.indptr[:-1]] // 10 * sorted_by_topic, kind="stable")
    model = feed(Estimator(k), X[order])
    assert model.n_components_ == 3
    assert np.abs(BLOCKS[:, None] - model.components_).sum(2).min(1).max() < 0.2


@mixtures
def test_new_words_are_taken_up(Estimator):
    X = make_blocks(3000)[0].toarray()
    model = Estimator(3).fit(X[:500] * (np.arange(30) != 4))
    topic = model.components_[:, 3].argmax()
    assert feed(model, X[500:]).components_[topic, 4] > 0.05


@mixtures
def test_an_unused_component_takes_a_new_cluster(Estimator):
    model = Estimator(3, prune=True).fit(
        make_documents(MixingMeasure(BLOCKS[:2]), 500, 30)
    )
    assert model.n_components_ == 2
    feed(model, make_blocks(3000)[0])
    assert np.abs(model.components_[2] - BLOCKS[2]).sum() < 0.1


@mixtures
@pytest.mark.parametrize(("decay", "offset"), [(0.0, 0.0), (0.7, 10.0), (1.0, 0.0)])
def test_the_learning_rate_is_that_of_lda(Estimator, decay, offset):
    model = Estimator(1, learning_decay=decay, learning_offset=offset)
    model.partial_fit(np.tile([90, 10], (100, 1))).partial_fit(
        np.tile([10, 90], (100, 1))
    )
    rate = (offset + 2) ** -decay
    counts = model.word_counts_[0]
    assert counts[0] / counts.sum() == pytest.approx(0.9 - 0.8 * rate, rel=1e-4)


@mixtures
def test_memory_is_constant_over_a_stream(Estimator):
    X, _ = make_mixture(20_000, n_components=8)
    model = feed(Estimator(8), X[:4000])
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(feed(model, X[4000:]))) < 1.05 * size


@mixtures
@pytest.mark.parametrize(
    "batch", [-np.ones((2, 30)), np.ones((2, 31)), np.zeros((2, 30))]
)
def test_a_refused_batch_leaves_the_model_as_it_was(Estimator, blocks, batch):
    model = Estimator(3).partial_fit(blocks)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="Negative|features|no counts"):
        model.partial_fit(batch)
    assert pickle.dumps(model) == before
