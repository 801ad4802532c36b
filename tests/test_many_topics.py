"""What changes past a few vectors of topics: skipping, pooling, and a shared basis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmixture import SnapshotMixtureEstimator
from skmixture._data.validate import check_counts
from skmixture._mixing.dirichlets import INFERENCE, DirichletMixture
from skmixture._mixing.tables import Rows, Words
from skmixture._mixing.weigh import weigh
from skmixture._topics.passes import COLD, Pass
from skmixture._topics.sweep import Documents, Sweeps, as_table, sweep


def swept(X, W, D, sweeps):
    documents = Documents(*map(as_table, (D, D, np.full((1, D.shape[1]), 0.1))))
    out, words = as_table(0 * W), Words.of(as_table(W), W.sum(axis=0), 0.05, 1)
    sweep(Rows.of(check_counts(X), np.ones(len(X))), words, documents, sweeps, out)
    return documents.latest, out


@pytest.mark.parametrize("turn", range(6))
def test_skipping_topics_is_a_sweep_without_them(turn):
    rng = np.random.default_rng(0)
    X, W, D = rng.poisson(1, (1, 50)), rng.gamma(1, 2, (50, 96)), np.full((1, 96), 0.01)
    D[0, [20, 70]] = 30, 10
    kept = np.isin(np.arange(96) // 16, [1, 4, turn])
    skipping = swept(X, W, D, Sweeps(1, 0.0, cutoff=0.02, turn=turn))
    dense = swept(X, W[:, kept], D[:, kept], Sweeps(1, 0.0))
    for found, expected in zip(skipping, dense, strict=True):
        assert_allclose(found[:, kept], expected, rtol=1e-4)
        assert not found[:, ~kept].any()


def test_pooling_equal_topics_is_the_prior_of_their_sum():
    rng = np.random.default_rng(0)
    topics, alphas = rng.dirichlet(np.ones(9), 3).T, rng.gamma(2, 1, (4, 3))
    rows = Rows.of(check_counts(rng.poisson(2, (5, 9))), None)

    def found(topics, alphas, counts):
        prior = DirichletMixture(alphas, np.full(4, 0.25))
        tables = as_table(np.tile(counts, (5, 1))), as_table(alphas[:1])
        effort = INFERENCE._replace(scored=True)
        return weigh(rows, Words.fixed(topics), prior.components, *tables, effort)

    whole, parts = found(topics, alphas, [0, 0, 0]), np.array([0.2, 0.3, 0.5])
    split = np.hstack([alphas[:, :2], alphas[:, 2:] * parts])
    pooled = found(topics[:, [0, 1, 2, 2, 2]], split, [5, 5, 0, 0, 0])
    assert_allclose(pooled.log_evidence, whole.log_evidence, rtol=1e-4)
    assert_allclose(pooled.means[:, :2], whole.means[:, :2], rtol=1e-3)
    assert_allclose(pooled.means[:, 2:], whole.means[:, 2:] * parts, rtol=1e-3)


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(3000, 0.01), 300)
    chances = rng.dirichlet(np.full(300, 2 / 300), 4500) @ topics
    return sparse.csr_array(rng.multinomial(100, chances)), topics


def test_more_topics_than_axes_are_found(corpus):
    X, topics = corpus
    model = SnapshotMixtureEstimator(300).fit(X)
    assert model.basis_.n_components < model.n_components_ == 300
    likeness = np.sqrt(topics) @ np.sqrt(model.components_.T)
    assert (likeness.max(axis=1) > 0.8).sum() >= 290


def test_many_topics_do_not_depend_on_threads_or_order(corpus):
    X = corpus[0][:1000]
    one = SnapshotMixtureEstimator(260, n_jobs=1).fit(X)
    other = SnapshotMixtureEstimator(260, n_jobs=5).fit(X[::-1])
    assert_array_equal(one.components_, other.components_)
    assert_array_equal(one.transform(X), other.transform(X[::-1])[::-1])


def test_a_prior_that_spreads_documents_lets_no_topic_be_skipped():
    def cutoff(alpha):
        plan = Pass(DirichletMixture.single(np.full(200, alpha)))
        return plan.skipping(COLD).cutoff

    assert cutoff(1.0) == 0 < cutoff(0.05)
