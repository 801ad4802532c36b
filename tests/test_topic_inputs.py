"""Corpora on which the topic model once went wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from skmixture import MixingMeasure, SnapshotMixtureEstimator
from skmixture.datasets import (
    load_docstrings,
    make_blocks,
    make_mixture,
    make_topics,
)
from skmixture.metrics import transport_distance

TEXTS = load_docstrings().data


def draw(proportions, topics, length):
    """Draw one document from each row of proportions."""
    rng = np.random.default_rng(0)
    sizes = rng.multinomial(length, proportions)
    rows = np.concatenate(
        [np.repeat(np.arange(len(sizes)), column) for column in sizes.T]
    )
    words = np.concatenate(
        [
            rng.choice(len(p), size, p=p)
            for p, size in zip(topics, sizes.sum(axis=0), strict=True)
        ]
    )
    return sparse.csr_array(
        (np.ones(len(rows)), (rows, words)), (len(sizes), topics.shape[1])
    )


def matched(model, topics):
    return linear_sum_assignment(cdist(topics, model.components_, "cityblock"))[1]


def test_three_documents_repeated_give_three_topics():
    X = np.eye(3).repeat(10, axis=1).repeat(100, axis=0)
    proportions = SnapshotMixtureEstimator(3).fit_transform(X)[::100]
    assert sorted(proportions.argmax(axis=1)) == [0, 1, 2]
    assert proportions.max(axis=1).min() > 0.9


def test_eight_short_texts_give_two_topics():
    pets = [
        "cat dog pet fur",
        "dog leash walk pet",
        "cat kitten purr fur",
        "dog puppy bark walk",
    ]
    money = [
        "stock bond market yield",
        "bank loan rate bond",
        "stock share price market",
        "bank credit loan debt",
    ]
    labels = (
        SnapshotMixtureEstimator(2)
        .fit_transform(CountVectorizer().fit_transform(pets + money))
        .argmax(axis=1)
    )
    assert len({*labels[:4]}) == len({*labels[4:]}) == 1 and labels[0] != labels[4]


def test_a_small_tf_idf_corpus_uses_every_topic():
    X = TfidfVectorizer(stop_words="english").fit_transform(TEXTS[::20][:100])
    model = SnapshotMixtureEstimator(5).fit(X)
    assert model.n_components_ == 5 and model.weights_.min() > 0.03
    assert len(set(model.transform(X).argmax(axis=1))) == 5


@pytest.mark.filterwarnings("ignore")
def test_pyldavis_serialises_many_topics_of_few_texts():
    from pyLDAvis.lda_model import prepare

    vectoriser = CountVectorizer(stop_words="english")
    X = vectoriser.fit_transform(TEXTS[:60])
    assert prepare(
        SnapshotMixtureEstimator(10).fit(X), X, vectoriser, n_jobs=1
    ).to_json()


@pytest.mark.filterwarnings("ignore")
def test_pyldavis_serialises_unused_topics():
    from pyLDAvis.lda_model import prepare

    X, _ = make_mixture(1000, 300, 3)
    vectoriser = CountVectorizer(vocabulary=[f"w{j}" for j in range(300)])
    model = SnapshotMixtureEstimator(20, prune=True).fit(X)
    assert model.n_components_ < 10
    assert prepare(model, X, vectoriser, n_jobs=1).to_json()


def test_the_unused_topics_of_a_start_are_parted():
    X, _ = make_mixture(3000, 300, 12, concentration=0.05, n_words=50)
    start = SnapshotMixtureEstimator(12, prune=True).fit(make_mixture(1000, 300, 3)[0])
    assert start.n_components_ < 6
    warm = SnapshotMixtureEstimator(12, init=start.components_).fit(X)
    unused = start.weights_ == 0
    equal = np.where(unused[:, None], start.components_[-1], start.components_)
    tied = SnapshotMixtureEstimator(12, init=equal).fit(X)
    assert warm.perplexity(X) < 1.02 * tied.perplexity(X)


def test_weights_are_the_mean_proportions():
    X, _ = make_mixture(600, 300, 10, concentration=0.1, n_words=3000, n_atoms=600)
    text = CountVectorizer(stop_words="english", min_df=3).fit_transform(TEXTS)
    for counts in X, text:
        model = SnapshotMixtureEstimator(10).fit(counts)
        assert_allclose(model.weights_, model.transform(counts).mean(axis=0), rtol=0.05)
        assert (np.diff(model.weights_) <= 0).all()


def test_small_topics_have_their_true_size():
    topics, alpha = make_topics(10, 2000), 1 / np.arange(1, 11) ** 2
    proportions = np.random.default_rng(0).dirichlet(alpha / alpha.sum(), 20_000)
    model = SnapshotMixtureEstimator(10).fit(draw(proportions, topics, 50))
    ratios = model.weights_[matched(model, topics)] / proportions.mean(axis=0)
    assert np.abs(np.log(ratios)).max() < np.log(1.4)


def test_a_topic_of_forty_documents_is_found():
    topics = make_topics(5, 2000, random_state=1)
    proportions = np.pad(
        np.random.default_rng(0).dirichlet([0.3] * 4, 20_000), [(0, 0), (0, 1)]
    )
    proportions[:40] = np.eye(5)[4]
    model = SnapshotMixtureEstimator(10).fit(draw(proportions, topics, 50))
    rare = matched(model, topics)[4]
    assert 0.0014 < model.weights_[rare] < 0.0035
    tops = (set(np.argsort(-p)[:10]) for p in (model.components_[rare], topics[4]))
    assert len(set.intersection(*tops)) >= 8


@pytest.mark.parametrize("value", [0, 1])
def test_equal_rows_of_init_give_distinct_topics(blocks, value):
    model = SnapshotMixtureEstimator(3, init=np.full((3, 30), value)).fit(blocks)
    assert pdist(model.components_, "cityblock").min() > 1.8


def test_projection_of_very_long_documents_is_sharp():
    proportions = np.random.default_rng(0).dirichlet([0.5] * 7, 500)
    truth = MixingMeasure(proportions, components=make_topics(7, 100))
    X = np.random.default_rng(0).multinomial(10**6, truth.atoms)
    model = SnapshotMixtureEstimator(7, solver="projection").fit(X)
    assert transport_distance(truth, model.mixing_measure_) < 0.005


def test_more_online_passes_fit_no_worse():
    X, truth = make_blocks(1000)
    errors = []
    for max_iter in 1, 10:
        model = SnapshotMixtureEstimator(
            3, learning_method="online", max_iter=max_iter
        ).fit(X)
        errors.append(
            cdist(truth.atoms, model.components_, "cityblock").min(axis=1).mean()
        )
    assert errors[1] < 1.02 * errors[0] < 0.05


def test_correlations_are_those_of_the_true_proportions():
    rng = np.random.default_rng(0)
    kinds = np.kron(np.eye(4), [3, 3]) + 0.05  # topics come in pairs
    proportions = np.vstack([rng.dirichlet(kind, 1500) for kind in kinds])
    proportions[::3] = rng.dirichlet([0.1] * 8, 2000)
    topics = make_topics(8, 500)
    model = SnapshotMixtureEstimator(8).fit(draw(proportions, topics, 30))
    order = matched(model, topics)
    found = model.topic_correlation_[np.ix_(order, order)]
    assert_allclose(found, np.corrcoef(proportions.T), atol=0.12)


def test_epsilon_runs_from_lda_to_many_kinds():
    X = CountVectorizer(stop_words="english", min_df=3).fit_transform(TEXTS)
    held = np.arange(X.shape[0]) % 5 == 0
    coarse, fine = (
        SnapshotMixtureEstimator(20, epsilon=e).fit(X[~held]) for e in (0.5, 0.02)
    )
    assert coarse.background_weight_ == 1 and fine.background_weight_ < 0.5
    assert fine.perplexity(X[held]) < 0.985 * coarse.perplexity(X[held])


def test_samples_follow_the_learned_shape():
    X, truth = make_mixture(8000, 100, shape="ring", n_words=40, n_atoms=300)
    drawn = SnapshotMixtureEstimator(3).fit(X).sample(300, 10**5, random_state=0)
    places = drawn @ np.linalg.pinv(truth.components) / 10**5
    radii = np.linalg.norm(places - 1 / 3, axis=1)
    assert (
        np.mean(radii < 0.2) < 0.05
    )  # the ring is at 0.37; a Dirichlet fills its hole


def test_long_documents_of_one_type_each_get_a_topic_of_their_own():
    parts = make_topics(9, 500)  # one that all types share, and two for each of four
    rng, types = np.random.default_rng(0), np.arange(1200) % 4
    proportions = np.zeros((1200, 9))
    proportions[:, 8] = 0.7
    for part, share in enumerate(rng.dirichlet([8, 8], 1200).T):
        proportions[np.arange(1200), 2 * types + part] = 0.3 * share
    fitted = SnapshotMixtureEstimator(4).fit_transform(draw(proportions, parts, 2000))
    means = np.array([fitted[types == kind].mean(axis=0) for kind in range(4)])
    assert len(set(means.argmax(axis=1))) == 4 and means.max(axis=1).min() > 0.75


def test_the_measure_and_samples_have_the_mean_of_weights():
    X = CountVectorizer(stop_words="english", min_df=5).fit_transform(TEXTS[::3])
    for k in 3, 12:
        model = SnapshotMixtureEstimator(k).fit(X)
        drawn = model.transform(model.sample(4000, 200, random_state=0))
        assert_allclose(drawn.mean(axis=0), model.weights_, atol=0.025)
        mean = model.mixing_measure_.weights @ model.atom_topics_
        assert_allclose(mean, model.weights_, atol=0.025)
