"""Copies, weights, scales and footers: how much evidence a row brings."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score

from skmixture import KSpikeMixtureEstimator, SnapshotMixtureEstimator
from skmixture._core.threads import serial_map
from skmixture._data.corpus import corpus_in_memory
from skmixture._data.dask import corpus_on_dask
from skmixture._data.validate import check_counts
from skmixture.datasets import make_spikes

N = 2000


def five_subjects(lengths=10):
    rng = np.random.default_rng(0)
    zipf = 1 / np.arange(1, 1001)
    topics = np.array([rng.permutation(zipf / zipf.sum()) for _ in range(5)])
    labels = rng.integers(5, size=N)
    return sparse.csr_array(rng.multinomial(lengths, topics[labels])), labels


X, LABELS = five_subjects()
RNG = np.random.default_rng(1)
SIGNED = RNG.random(N) < 0.5
SURVEY = RNG.lognormal(-0.5, 1, N)
UNEVEN, _ = five_subjects(RNG.integers(6, 20, N))
RATES = sparse.csr_array(UNEVEN / UNEVEN.sum(axis=1)[:, None])
ONE_MORE = X + sparse.coo_array((np.ones(N), (range(N), RNG.integers(1000, size=N))))


def with_footer(words):
    footer = np.zeros((N, 1010))
    footer[np.ix_(SIGNED, words)] = 1
    return sparse.hstack([X, np.zeros((N, 10))], format="csr") + sparse.csr_array(
        footer
    )


def repeated(rows):
    return X[rows], LABELS[rows], None


CASES = {
    "twice": repeated(np.repeat(np.arange(N), 2)),
    "bootstrap": repeated(RNG.integers(N, size=N)),
    "retweets": repeated(np.repeat(np.arange(N), 1 + 300 // np.arange(1, N + 1))),
    "near copies": (sparse.vstack([X, ONE_MORE]), np.tile(LABELS, 2), None),
    "survey weights": (X, LABELS, SURVEY),
    "weights of 1000": (X, LABELS, 1000 * SURVEY),
    "doubled": (2 * X, LABELS, None),
    "percentages": (100 * RATES, LABELS, None),
    "rounded per million": ((1e6 * RATES).rint(), LABELS, None),
    "raw tf-idf": (TfidfTransformer(norm=None).fit_transform(X), LABELS, None),
    "signature": (with_footer(range(1000, 1010)), LABELS, None),
    "signature of known words": (with_footer(range(10)), LABELS, None),
}


def prepared(counts, weights=None):
    counts = check_counts(counts)
    weights = np.ones(counts.shape[0]) if weights is None else weights
    return corpus_in_memory(counts, weights, None, np.random.default_rng(0), serial_map)


@pytest.mark.parametrize("case", CASES)
def test_five_subjects_stay_five_clusters(case):
    counts, labels, weights = CASES[case]
    model = KSpikeMixtureEstimator(20).fit(counts, sample_weight=weights)
    assert model.n_components_ == 5
    assert adjusted_rand_score(labels, model.labels_) > 0.985
    shares = np.bincount(model.labels_, weights)
    assert_allclose(model.weights_[:5], shares / shares.sum(), atol=0.01)


@pytest.mark.parametrize("case", CASES)
def test_five_subjects_stay_five_topics(case):
    counts, _, weights = CASES[case]
    model = SnapshotMixtureEstimator(20, prune=True).fit(counts, sample_weight=weights)
    assert model.n_components_ == 5


@pytest.mark.parametrize("case", ["twice", "near copies", "doubled", "signature"])
def test_dask_blocks_give_the_same_account(case):
    counts = sparse.csr_array(CASES[case][0])
    counts = counts[np.random.default_rng(0).permutation(counts.shape[0])]
    blocks = da.from_array(sparse.csr_matrix(counts), (1100, -1), asarray=False)
    lazy = corpus_on_dask(blocks, None, None, np.random.default_rng(0), serial_map)
    eager = prepared(counts)
    assert lazy.independent.n_documents == eager.independent.n_documents
    assert_allclose(lazy.independent.word_counts, eager.independent.word_counts)
    assert lazy.evidence.design_effect == pytest.approx(eager.evidence.design_effect)
    if case == "twice":
        assert KSpikeMixtureEstimator(20).fit(blocks).n_components_ == 5


@pytest.mark.parametrize("case", ["twice", "near copies", "weights of 1000"])
def test_a_row_and_its_copies_are_one_document(case):
    counts, _, weights = CASES[case]
    corpus = prepared(counts, weights)
    assert corpus.independent.n_documents == pytest.approx(N, rel=0.01)
    assert corpus.balanced.n_documents == pytest.approx(N, rel=0.01)


def test_the_design_effect_is_kishs():
    weights = 1000 * SURVEY
    expected = (weights**2).mean() / weights.mean() ** 2
    effect = prepared(X, weights).balanced.evidence.design_effect
    assert effect == pytest.approx(expected, rel=0.02)


def test_copies_that_chance_makes_still_count():
    corpus = prepared(make_spikes(50_000, 30, n_words=4)[0])
    assert corpus.n_rows < 25_000
    assert corpus.independent.n_documents > 49_900
    heads = np.random.default_rng(0).binomial(100, np.repeat([0.1, 0.9], 5000))
    assert prepared(np.c_[heads, 100 - heads]).independent.n_documents == 10_000


def test_weights_say_how_much_a_row_matters():
    model = KSpikeMixtureEstimator(1).fit(X, sample_weight=1000 * SURVEY)
    expected, found = SURVEY @ X, model.word_counts_[0]
    assert_allclose(found / found.sum(), expected / expected.sum(), rtol=1e-3)


@pytest.mark.parametrize("factor", [2, 10, 1e5])
def test_a_common_factor_changes_nothing(factor):
    plain, scaled = (KSpikeMixtureEstimator(8).fit(f * X) for f in (1, factor))
    assert scaled.word_size_ == factor
    assert_array_equal(scaled.components_, plain.components_)
    assert_allclose(scaled.predict_proba(factor * X), plain.predict_proba(X), atol=1e-9)


def test_large_counts_are_not_taken_for_scaled_ones():
    topics = np.repeat(np.eye(4), 10, axis=1) / 10
    counts = np.random.default_rng(0).multinomial(1000, topics[np.arange(200) % 4])
    assert prepared(counts).evidence[:2] == (1.0, ())


def test_a_signature_keeps_its_words_in_the_spikes():
    counts = CASES["signature"][0]
    model = KSpikeMixtureEstimator(5).fit(counts)
    signed = model.word_counts_[:, 1000:].sum() / model.word_counts_.sum()
    assert signed == pytest.approx(counts[:, 1000:].sum() / counts.sum(), rel=0.01)


def test_templates_are_clusters_and_no_footers():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    noise = rng.multinomial(4, np.full(500, 1 / 500), 600)
    counts = np.hstack([np.repeat(np.eye(3), 8, axis=1)[labels], noise])
    assert (
        adjusted_rand_score(labels, KSpikeMixtureEstimator().fit_predict(counts)) == 1
    )


def test_equal_dask_blocks_hold_no_phrases():
    blocks = da.from_array(np.tile(X[:40].toarray(), (20, 1)), (40, -1))
    corpus = corpus_on_dask(blocks, None, None, np.random.default_rng(0), serial_map)
    assert not corpus.evidence.phrases
    assert corpus.independent.n_documents == 40


def test_correlated_binary_columns_are_no_phrases():
    assert not prepared(load_digits().data > 8).evidence.phrases
