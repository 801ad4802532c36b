"""KSpikeMixtureEstimator, as users call it."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp, softmax
from scipy.stats import multinomial
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score

from skmixture import KSpikeMixtureEstimator, MixingMeasure
from skmixture.datasets import make_documents, make_spikes
from skmixture.metrics import transport_distance

BLOCKS = np.repeat(np.eye(4), 10, axis=1) / 10


def draw(topics, n_samples, n_words, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(topics), size=n_samples)
    return sparse.csr_array(rng.multinomial(n_words, topics[labels])), labels


def random_topics(k, n_words, concentration, seed=0):
    return np.random.default_rng(seed).dirichlet(np.full(n_words, concentration), k)


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize(("solver", "bound"), [("auto", 0.02), ("lp", 0.08)])
def test_three_spikes_from_five_words(solver, bound, collinear):
    X, truth = make_spikes(200_000, collinear=collinear, random_state=7)
    model = KSpikeMixtureEstimator(3, solver=solver).fit(X)
    assert transport_distance(truth, model.mixing_measure_) < bound


@pytest.mark.filterwarnings("ignore:Hardly any row")
def test_2k_minus_1_words_part_mixtures_that_2k_minus_2_cannot():
    along = np.linspace(0, 1, 4)[:, None]
    atoms = np.hstack([along, 1 - along]) @ BLOCKS[:2]
    truths = [MixingMeasure(atoms[::2], [1, 3]), MixingMeasure(atoms[1::2], [3, 1])]
    corpora = [make_documents(truth, 50_000, 3) for truth in truths]
    errors = {}
    for aperture in 2, 3:
        model = KSpikeMixtureEstimator(2, aperture=aperture)
        fits = [model.fit(X).mixing_measure_ for X in corpora]
        errors[aperture] = np.mean(list(map(transport_distance, truths, fits)))
    gap = transport_distance(*truths)
    assert errors[2] > 0.45 * gap
    assert errors[3] < 0.08 * gap


@pytest.mark.parametrize(
    ("k", "n_features", "n_samples", "n_words", "concentration", "cap"),
    [
        (1, 100, 1000, 20, 1.0, 10),
        (5, 300, 2000, 10, 0.1, 50),
        (8, 300, 2000, 30, 0.5, 200),
        (4, 50, 200, 10**6, 5.0, 12),
        (5, 1000, 5000, 5, 0.3, 20),  # chance once kept small spikes alive here
    ],
)
def test_surplus_spikes_empty_out(
    k, n_features, n_samples, n_words, concentration, cap
):
    X, _ = draw(random_topics(k, n_features, concentration), n_samples, n_words)
    model = KSpikeMixtureEstimator(cap).fit(X)
    assert model.n_components_ == k
    assert model.components_.shape == (cap, n_features)
    assert not model.weights_[k:].any()
    assert np.all(np.diff(model.weights_) <= 0)
    assert set(model.labels_) == set(range(k))


@pytest.mark.parametrize(
    ("n_samples", "n_features", "n_words", "zipf", "cap"),
    [
        (1000, 2000, 10, 0, 10),
        (1000, 2000, 10, 0, 50),
        (200, 2000, 8, 1, 10),
        (3000, 5000, 3, 0, 20),
        (100, 5000, 30, 0, 10),
    ],
)
def test_sparse_noise_is_one_spike(n_samples, n_features, n_words, zipf, cap):
    chances = 1 / np.arange(1, n_features + 1) ** zipf
    X, _ = draw(chances[None] / chances.sum(), n_samples, n_words)
    model = KSpikeMixtureEstimator(cap).fit(X)
    assert model.n_components_ == 1
    single = KSpikeMixtureEstimator(1).fit(X)
    assert_allclose(model.components_[0], single.components_[0], rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", ["counts", "tf-idf", "weighted"])
def test_clean_clusters_in_a_sparse_corpus_are_not_split(form, seed):
    X, labels = draw(random_topics(3, 5000, 0.1, seed), 100, 30, seed)
    if form == "tf-idf":
        X = TfidfTransformer().fit_transform(X)
    weights = np.linspace(0.5, 1.9, 100) if form == "weighted" else None
    model = KSpikeMixtureEstimator().fit(X, sample_weight=weights)
    assert model.n_components_ == 3
    assert adjusted_rand_score(labels, model.labels_) == 1


def test_faint_clusters_in_a_sparse_corpus_are_neither_split_nor_lost():
    X, _ = draw(random_topics(4, 3000, 0.2), 2000, 4)
    assert KSpikeMixtureEstimator(12).fit(X).n_components_ == 4


def test_many_real_clusters_in_a_sparse_corpus_are_kept():
    X, labels = draw(random_topics(10, 5000, 0.1), 300, 20)
    assert adjusted_rand_score(labels, KSpikeMixtureEstimator().fit_predict(X)) > 0.9


def test_many_spikes():
    X, labels = draw(random_topics(120, 2000, 0.01), 4000, 15)
    found = KSpikeMixtureEstimator(120).fit_predict(X)
    assert adjusted_rand_score(labels, found) > 0.97


@pytest.mark.filterwarnings("ignore:Hardly any row")
def test_documents_of_two_words():
    X, labels = draw(BLOCKS, 2000, 2)
    assert adjusted_rand_score(labels, KSpikeMixtureEstimator(4).fit_predict(X)) == 1


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.filterwarnings("ignore:Hardly any row")
def test_a_handful_of_documents(copies):
    X = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], copies, axis=0)
    assert KSpikeMixtureEstimator(2).fit(X).n_components_ == 2


def test_weak_spikes_are_not_smoothed_into_one():
    X, _ = draw(random_topics(8, 3000, 0.3), 10_000, 4)
    assert KSpikeMixtureEstimator(8).fit(X).n_components_ >= 7  # by the seed


def test_a_few_short_texts_do_not_collapse_into_a_few_clusters():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(60), 4)
    X = np.hstack([np.repeat(np.eye(60), 4, axis=1)[labels], np.zeros((240, 720))])
    X[:, :240] *= rng.random((240, 240)) < 0.75
    X[:, 240:] = np.repeat(np.eye(240), 3, axis=1)  # three words of its own
    found = KSpikeMixtureEstimator(240).fit_predict(X)
    assert adjusted_rand_score(labels, found) > 0.8


def test_posteriors_and_scores_follow_from_the_components():
    X, _ = draw(random_topics(3, 30, 1.0), 2000, 6)
    model = KSpikeMixtureEstimator(3).fit(X)
    rows = X[:50].toarray()
    joint = np.log(model.weights_) + np.column_stack(
        [multinomial.logpmf(rows, 6, topic) for topic in model.components_]
    )
    assert_allclose(model.predict_proba(rows), softmax(joint, axis=1), atol=1e-12)
    assert_array_equal(model.transform(rows), model.predict_proba(rows))
    assert_array_equal(model.labels_[:50], joint.argmax(axis=1))
    assert_allclose(model.score_samples(rows), logsumexp(joint, axis=1), atol=0.01)


def test_scores_of_all_documents_of_a_length_sum_to_one():
    X, _ = draw(np.array([[0.9, 0.1], [0.2, 0.8]]), 30, 12)
    heads = np.arange(13)
    scores = KSpikeMixtureEstimator(2).fit(X).score_samples(np.c_[heads, 12 - heads])
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-3)


def test_a_document_between_spikes_is_scored_by_the_background():
    model = KSpikeMixtureEstimator(4).fit(draw(BLOCKS, 400, 30)[0])
    mixed = np.repeat([[10, 10, 0, 0]], 10, axis=1)
    assert model.perplexity(mixed) == pytest.approx(20, rel=0.15)


def test_predict_never_holds_rows_by_spikes():
    model = KSpikeMixtureEstimator(200, n_jobs=1)
    model.fit(draw(np.eye(200), 4000, 5)[0])
    X = sparse.vstack([sparse.eye_array(200, format="csr")] * 500)
    tracemalloc.start()
    labels = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(labels)) > 190
    assert peak < X.shape[0] * 200 * 8 / 4


@pytest.mark.parametrize("solver", ["auto", "lp"])
def test_threads_and_row_order_change_nothing(solver):
    X, _ = make_spikes(30_000, n_words=7)
    order = np.random.default_rng(0).permutation(X.shape[0])
    first = KSpikeMixtureEstimator(3, solver=solver, n_jobs=1).fit(X)
    second = KSpikeMixtureEstimator(3, solver=solver, n_jobs=3).fit(X[order])
    assert_array_equal(first.components_, second.components_)
    assert_array_equal(first.labels_[order], second.labels_)


def test_init_keeps_its_order_around_a_spike_that_empties():
    X, labels = draw(BLOCKS[[3, 0, 1]], 600, 10)
    model = KSpikeMixtureEstimator(4, init=BLOCKS).fit(X)
    assert_array_equal(model.labels_, np.array([3, 0, 1])[labels])
    assert model.weights_[2] == 0


def test_verbose_and_max_iter(capsys):
    X, _ = make_spikes(500)
    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        model = KSpikeMixtureEstimator(3, max_iter=2, verbose=1).fit(X)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert capsys.readouterr().out.count("objective") == 2


def test_fractional_weights_do_not_let_documents_hold_their_own_spikes():
    X, _ = draw(random_topics(10, 1000, 0.05), 3000, 12)
    weights = np.random.default_rng(0).uniform(0.5, 1.9, 3000)
    assert KSpikeMixtureEstimator(40).fit(X, sample_weight=weights).n_components_ == 10


def test_enormous_weights_still_converge():
    X, _ = draw(random_topics(3, 3, 1.0), 400, 100)
    weights = np.random.default_rng(0).uniform(0, 1e9, 400)
    assert KSpikeMixtureEstimator(5).fit(X, sample_weight=weights).converged_


@pytest.mark.parametrize(
    ("settings", "n_words", "message"),
    [
        ({"n_components": 30}, 100, "at most 5 spikes"),
        ({"n_components": 3}, 4, "2k - 1 = 5"),
        ({"n_components": 3, "aperture": 4}, 100, "raise aperture"),
        ({"n_components": 4, "init": BLOCKS}, 100, "no init"),
    ],
)
def test_lp_refuses_what_it_cannot_serve(settings, n_words, message):
    X, _ = draw(BLOCKS, 500, n_words)
    with pytest.raises(ValueError, match=message):
        KSpikeMixtureEstimator(solver="lp", **settings).fit(X)


@pytest.mark.parametrize("k", range(1, 6))
def test_lp_serves_every_k_up_to_its_limit(k):
    topics = random_topics(k, 60, 0.1)
    X, labels = draw(topics, 5000, 60)
    model = KSpikeMixtureEstimator(k, solver="lp").fit(X)
    truth = MixingMeasure(topics, np.bincount(labels))
    assert transport_distance(truth, model.mixing_measure_) < 0.08


def stream(model, X, size=500):
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize("cap", [10, 40])
def test_one_pass_is_nearly_as_good_as_the_batch_fit(cap):
    topics = random_topics(10, 1000, 0.05)
    X, test = draw(topics, 10_000, 12)[0], draw(topics, 1000, 12, seed=1)[0]
    bound = 1.05 * KSpikeMixtureEstimator(cap).fit(X).perplexity(test)
    online = KSpikeMixtureEstimator(cap, learning_method="online").fit(X)
    for model in online, stream(KSpikeMixtureEstimator(cap), X):
        assert model.perplexity(test) < bound
        assert model.n_components_ == 10


@pytest.mark.parametrize("begin", ["fit", "partial_fit"])
def test_an_unused_spike_takes_a_new_cluster_with_new_words(begin):
    old, _ = draw(BLOCKS[:3], 300, 8)
    model = getattr(KSpikeMixtureEstimator(6), begin)(old)
    before = model.labels_
    new, labels = draw(BLOCKS, 900, 8, seed=1)
    stream(model, new, 100)
    assert_array_equal(model.predict(old), before)
    assert adjusted_rand_score(labels, model.predict(new)) == 1
    assert model.n_components_ == 4
    assert np.abs(model.components_[3] - BLOCKS[3]).sum() < 0.15
    assert_allclose(model.mixing_measure_.weights, model.weights_)
    assert_allclose(model.mixing_measure_.atoms, model.components_)


def test_a_stream_forgets_and_holds_its_memory_constant():
    model = KSpikeMixtureEstimator(2, learning_decay=0.3)
    size = len(pickle.dumps(stream(model, draw(BLOCKS[:2], 200, 8)[0], 100)))
    stream(model, draw(BLOCKS[:1], 4000, 8)[0], 100)
    assert model.n_components_ == 1
    X, labels = draw(BLOCKS[[0, 3]], 500, 8)
    assert adjusted_rand_score(labels, stream(model, X, 100).predict(X)) == 1
    assert len(pickle.dumps(model)) < 1.5 * size  # with all its spare parts


def test_a_refused_batch_changes_nothing():
    X, _ = draw(BLOCKS, 200, 8)
    model = KSpikeMixtureEstimator(4).partial_fit(X)
    before = pickle.dumps(model)
    for batch in -X, X[:, :5]:
        with pytest.raises(ValueError, match="Negative|features"):
            model.partial_fit(batch)
    assert pickle.dumps(model) == before


@pytest.mark.filterwarnings("ignore:No row has a pair", "ignore:Hardly any row")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(80))
def test_random_input_gives_valid_output_or_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.choice([1, 2, 10, 150]), rng.choice([1, 2, 10, 200])
    topics = random_topics(3, n_features, rng.choice([0.05, 1, 50]), seed)
    lengths = rng.integers(0, rng.choice([2, 6, 100, 10**9]), n_samples)
    X = rng.multinomial(lengths, topics[rng.integers(3, size=n_samples)])
    X = [X, X > 0, X * rng.random(X.shape), X.astype(np.float32) * 1e-9][seed % 4]
    X = [np.asarray, sparse.csr_matrix, sparse.coo_array][rng.integers(3)](X)
    model = KSpikeMixtureEstimator(
        rng.choice([1, 2, 3, 5, 40]),
        solver=rng.choice(["auto", "auto", "lp"]),
        aperture=rng.choice([None, None, 1, 9]),
        epsilon=rng.choice([1e-9, 0.02, 1]),
        learning_method=rng.choice(["batch", "batch", "online"]),
    )
    try:
        model.fit(X, sample_weight=rng.integers(1, 4, n_samples))
    except ValueError as error:
        assert "no counts" in str(error) or "'lp'" in str(error)
        return
    for _ in range(3):
        assert model.components_.min() > 0
        assert_allclose(model.components_.sum(axis=1), 1)
        assert_allclose(model.weights_.sum(), 1)
        assert_allclose(model.transform(X).sum(axis=1), 1)
        assert np.all(model.weights_[model.labels_] > 0)
        assert np.isfinite(model.score_samples(X)).all()
        model.partial_fit(X)
