"""partial_fit and online fits of the topic model and the spike model."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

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
    assert completion_perplexity(stream, X[8000:]) < (
        1.03 if first > 1 else 1.06
    ) * completion_perplexity(batch, X[8000:])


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
def test_memory_is_bounded_over_a_stream(Estimator):
    X, _ = make_mixture(20_000, n_components=8)
    model = feed(Estimator(8), X[:4000])
    table = model.word_counts_.nbytes  # there are at most 10 spare parts
    size = len(pickle.dumps(Estimator(8).fit(X[:4000])))
    assert len(pickle.dumps(feed(model, X[4000:]))) < 1.2 * size + 18 / 8 * table


@mixtures
@pytest.mark.parametrize(
    "batch", [-np.ones((2, 30)), np.ones((2, 31)), np.zeros((2, 31))]
)
def test_a_refused_batch_leaves_the_model_as_it_was(Estimator, blocks, batch):
    model = Estimator(3).partial_fit(blocks)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="Negative|features"):
        model.partial_fit(batch)
    assert pickle.dumps(model) == before


def subjects(n_rows, n_words, n_subjects=5, seed=0):
    """Draw shuffled texts, each from one permutation of Zipf's law on 1,000 words."""
    rng, zipf = np.random.default_rng(seed), 1 / np.arange(1, 1001)
    topics = np.array([rng.permutation(zipf / zipf.sum()) for _ in range(n_subjects)])
    labels = rng.permutation(n_rows) % n_subjects
    return sparse.csr_array(rng.multinomial(n_words, topics[labels])), labels, topics


def worst_error(model, topics):
    return cdist(topics, model.components_, "cityblock").min(axis=1).max()


@mixtures
@pytest.mark.filterwarnings("ignore:No row has a pair")
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize(("size", "n_rows"), [(1, 200), (20, 1000), (300, 2000)])
def test_subjects_are_kept_in_any_order_and_batch_size(Estimator, order, size, n_rows):
    X, labels, topics = subjects(n_rows, 40)
    rows = np.argsort(labels * (order == "sorted"), kind="stable")
    model = feed(Estimator(5), X[rows], size)
    # Shuffled topics rest mostly on each word's later occurrences, and so are noisier.
    slack = (
        1.7 if (Estimator, order) == (SnapshotMixtureEstimator, "shuffled") else 1.35
    )
    assert worst_error(model, topics) < slack * worst_error(Estimator(5).fit(X), topics)
    assert adjusted_rand_score(labels, model.transform(X).argmax(axis=1)) > 0.99
    assert size == 1 or np.abs(model.weights_ - 0.2).max() < 0.055


@mixtures
def test_sorted_subjects_take_the_slots_in_turn_and_equal_weights(Estimator):
    X, labels, topics = subjects(4500, 40, 3)
    model = feed(Estimator(3), X[np.argsort(labels)])
    assert_allclose(model.weights_, 1 / 3, atol=0.02)
    assert_array_equal(cdist(topics, model.components_).argmin(axis=1), [0, 1, 2])


@mixtures
def test_a_late_subject_is_born_when_all_slots_are_taken(Estimator):
    X, labels, topics = subjects(3000, 40, 3)
    model = Estimator(3, prune=False).fit(X[labels < 2])
    assert model.n_components_ == 3
    assert worst_error(feed(model, X[labels == 2], 100), topics) < 0.2


@mixtures
@pytest.mark.parametrize("first", [20, 1000])
def test_an_unchanging_stream_of_small_batches_keeps_its_size(Estimator, first):
    X = subjects(4000, 10)[0]
    model = Estimator(20, prune=True).partial_fit(X[:first])
    sizes = [
        model.partial_fit(X[start : start + 20]).n_components_
        for start in range(first, 4000, 20)
    ]
    assert set(sizes[-50:]) == {5}


def test_a_stream_from_one_row_gains_kinds_and_then_a_new_one():
    pure = MixingMeasure(BLOCKS)
    model = SnapshotMixtureEstimator(3).partial_fit(make_documents(pure, 1, 100))
    feed(model, make_documents(pure, 2000, 100), 100)
    assert model.background_weight_ < 0.2
    centre = BLOCKS.mean(axis=0, keepdims=True)
    feed(model, make_documents(MixingMeasure(centre), 2000, 100), 100)
    truth = MixingMeasure(np.vstack([BLOCKS, centre]), [1, 1, 1, 3])
    assert transport_distance(model.mixing_measure_, truth) < 0.25  # 0.67 without it


def test_named_topics_keep_their_slots_through_births():
    X, labels, topics = subjects(2000, 40)
    keywords = {name: [str(topics[j].argmax())] for name, j in [("a", 2), ("b", 0)]}
    vocabulary = np.arange(1000).astype(str)
    model = SnapshotMixtureEstimator(5, keywords=keywords, vocabulary=vocabulary)
    model.fit(X[labels < 3])
    feed(feed(model, X[labels == 3], 200), X[labels == 4], 200)
    assert_array_equal(cdist(model.components_[:2], topics).argmin(axis=1), [2, 0])
    assert worst_error(model, topics) < 0.3


@mixtures
@pytest.mark.parametrize("scale", [2, 0.37])
def test_scaled_counts_give_the_same_subjects(Estimator, scale):
    X, labels, _ = subjects(2000, 20)
    model = feed(Estimator(10, prune=True), scale * X, 200)
    assert model.n_components_ == 5
    assert adjusted_rand_score(labels, model.transform(X).argmax(axis=1)) > 0.99


@mixtures
def test_a_batch_without_words_changes_nothing(Estimator, blocks):
    with pytest.raises(ValueError, match="no counts"):
        Estimator(3).partial_fit(np.zeros((2, 30)))
    model = Estimator(3).partial_fit(blocks)
    before = pickle.dumps(model)
    model.partial_fit(np.zeros((2, 30))).partial_fit(blocks[:2], sample_weight=[0, 0])
    model.partial_fit(np.eye(2, 30) * [[1], [0]], sample_weight=[0, 1])
    assert pickle.dumps(model) == before


@mixtures
def test_a_pickle_holds_no_rows_and_goes_on_alike(Estimator):
    X = subjects(1200, 40)[0]
    kept, reopened, sizes = Estimator(5), Estimator(5), []
    for start in range(0, 1200, 40):
        kept.partial_fit(X[start : start + 40])
        stored = pickle.dumps(reopened.partial_fit(X[start : start + 40]))
        reopened = pickle.loads(stored)
        sizes.append(len(stored))
    assert_array_equal(kept.components_, reopened.components_)
    assert b"scipy" not in stored
    assert max(sizes) < 1.1 * sizes[10]  # the last 800 rows would take 200 kB


@mixtures
def test_an_update_does_not_pay_for_unused_columns(Estimator):
    X = subjects(400, 20)[0]
    wide = sparse.csr_array((X.data, X.indices * 1000, X.indptr), (400, 10**6))
    model = feed(Estimator(20), wide[:300], 100)
    tracemalloc.start()
    model.partial_fit(wide[300:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # a table over all the columns has 80 MB


@mixtures
def test_ten_online_passes_fit_better_than_one(Estimator):
    X = subjects(7000, 10, 20)[0]
    one, ten = (
        Estimator(20, learning_method="online", batch_size=500, max_iter=n)
        .fit(X)
        .score(X)
        for n in (1, 10)
    )
    assert ten > one


def test_overdispersed_rows_do_not_split_a_stream_of_clusters():
    rng = np.random.default_rng(0)
    means = rng.dirichlet(np.ones(100), 3)[np.arange(900) % 3]
    X = np.array([rng.multinomial(5000, rng.dirichlet(200 * mean)) for mean in means])
    assert feed(KSpikeMixtureEstimator(12), X, 60).n_components_ == 3


def test_survey_weights_do_not_split_a_stream_of_topics():
    X, model = subjects(2000, 10)[0], SnapshotMixtureEstimator(20, prune=True)
    weights = 1000 * np.random.default_rng(0).lognormal(size=2000)
    for rows in np.split(np.arange(2000), 4):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    assert model.n_components_ == 5


@mixtures
@pytest.mark.parametrize("online", [False, True])
def test_a_footer_keeps_its_share_of_the_words(Estimator, online):
    X = make_mixture(2000, 500, 5, concentration=0.01, n_words=10)[0].toarray()
    X = np.hstack([X, np.outer(np.arange(2000) % 2, np.ones(10))])
    if online:
        model = Estimator(5, learning_method="online").fit(X)
    else:
        model = Estimator(5)
        for batch in np.split(X, 10):
            model.partial_fit(batch)
    counts = model.word_counts_.sum(axis=0)
    assert counts[500:].sum() / counts.sum() == pytest.approx(1 / 3, abs=0.03)
