"""The Dirichlet-multinomial emission, and the number of spikes."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, logsumexp, softmax
from scipy.stats import dirichlet_multinomial
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score

from skmixture import KSpikeMixtureEstimator
from skmixture._clusters.emission import add_bursts
from skmixture._data.validate import check_counts
from skmixture.datasets import load_docstrings, make_spikes


def dispersed(k, n_rows, n_columns, n_words, precision, seed=0):
    rng = np.random.default_rng(seed)
    means, labels = rng.dirichlet(np.ones(n_columns), k), rng.integers(k, size=n_rows)
    own = np.array([rng.dirichlet(precision * means[label]) for label in labels])
    return rng.multinomial(n_words, own), labels, means


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("seed", range(2))
def test_overdispersed_rows_are_not_split(k, seed):
    X, labels, means = dispersed(k, 240, 100, 5000, 200, seed)
    model = KSpikeMixtureEstimator(12).fit(X)
    assert model.n_components_ == k
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert model.dispersion_ == pytest.approx(1 / 201, rel=0.08)
    errors = np.abs(model.components_[:k, None] - means).sum(axis=2).min(axis=0)
    assert errors.max() < 0.08


@pytest.mark.parametrize("n_words", [5, 100, 10_000])
def test_multinomial_rows_show_no_dispersion(n_words):
    X, _ = make_spikes(1000, n_words=n_words)
    assert KSpikeMixtureEstimator(3).fit(X).dispersion_ == 0


def test_posteriors_and_scores_are_scipys():
    X = np.pad(dispersed(2, 1500, 8, 25, 10)[0], [(0, 0), (0, 1)])
    model = KSpikeMixtureEstimator(2).fit(X)
    rows, alphas = X[:60].copy(), model.components_ * (1 / model.dispersion_ - 1)

    def joint(rows):
        logs = [dirichlet_multinomial.logpmf(rows, a, rows.sum(axis=1)) for a in alphas]
        return np.column_stack(logs) + np.log(model.weights_)

    assert_allclose(model.predict_proba(rows), softmax(joint(rows), axis=1), atol=1e-9)
    rows[::2, -1] = 3  # a word that was never seen
    assert_allclose(
        model.score_samples(rows), logsumexp(joint(rows), axis=1), atol=0.02
    )


def test_bursts_of_any_size_are_the_gamma_functions():
    rng = np.random.default_rng(0)
    X = rng.choice([0, 0.5, 1, 2, 2.5, 7, 40, 48, 49, 3000], (30, 60))
    X[3] = 1
    table = 10 ** rng.uniform(-12, -1, (60, 5))  # the products would overflow
    found, priors, counts = np.zeros((30, 5)), 9 * table, np.maximum(X, 1)[:, :, None]
    add_bursts(check_counts(X), table, 0.1, found)
    terms = gammaln(priors + counts) - gammaln(priors) - counts * np.log(priors)
    assert_allclose(found, terms.sum(axis=1), atol=1e-9)


def test_scores_of_all_documents_of_a_length_sum_to_one():
    X = np.pad(dispersed(2, 400, 4, 30, 5)[0], [(0, 0), (0, 1)])
    model = KSpikeMixtureEstimator(2).fit(X)
    assert model.dispersion_ > 0.1
    words = itertools.combinations_with_replacement(range(5), 8)
    documents = [np.bincount(document, minlength=5) for document in words]
    assert np.exp(model.score_samples(documents)).sum() == pytest.approx(1, abs=1e-3)


def test_samples_have_the_fitted_variance():
    model = KSpikeMixtureEstimator(1).fit(dispersed(1, 500, 6, 40, 8)[0])
    drawn = model.sample(6000, n_words=np.tile([0, 50], 3000), random_state=0).toarray()
    assert drawn.sum(axis=1).tolist() == [0, 50] * 3000
    law = dirichlet_multinomial(model.components_[0] * (1 / model.dispersion_ - 1), 50)
    assert_allclose(drawn[1::2].mean(axis=0), law.mean(), atol=0.5)
    assert drawn[1::2].var(axis=0).sum() == pytest.approx(law.var().sum(), rel=0.07)


@pytest.mark.parametrize("n_words", [6, 5000])
@pytest.mark.parametrize("k", [2, 7, 30])
def test_without_pruning_there_are_exactly_k(k, n_words):
    X, _ = make_spikes(600, n_words=n_words)
    model = KSpikeMixtureEstimator(k, prune=False).fit(X)
    assert model.n_components_ == len(set(model.labels_)) == k


def test_without_pruning_a_few_distinct_rows_are_the_limit():
    model = KSpikeMixtureEstimator(5, prune=False).fit(np.tile(4 * np.eye(3), (9, 1)))
    assert model.n_components_ == 3


@pytest.mark.parametrize("n_titles", [50, 100])
def test_a_few_real_titles_give_several_clusters(n_titles):
    texts = np.random.default_rng(0).permutation(load_docstrings().data)[:n_titles]
    titles = [text.strip().splitlines()[0] for text in texts]
    X = CountVectorizer(stop_words="english").fit_transform(titles)
    assert KSpikeMixtureEstimator(20).fit(X).n_components_ >= 3


def test_two_words_a_document_bring_a_warning(recwarn):
    X, _ = make_spikes(5000, n_components=2, n_words=3)
    KSpikeMixtureEstimator(2).fit(X)
    assert not recwarn.list
    with pytest.warns(UserWarning, match="3 are needed"):
        KSpikeMixtureEstimator(2, aperture=2).fit(X)


def test_an_empty_text_gets_the_heaviest_spike():
    X, _ = make_spikes(500, n_words=20)
    model, empty = KSpikeMixtureEstimator(3).fit(X), np.zeros((1, X.shape[1]))
    assert model.predict(empty) == model.weights_.argmax()
    assert_allclose(model.predict_proba(empty)[0], model.weights_)


def test_word_weights_spare_dense_binary_rows():
    pixels, digits = load_digits(return_X_y=True)
    found = KSpikeMixtureEstimator(10).fit_predict(pixels > 8)
    assert adjusted_rand_score(digits, found) > 0.5
