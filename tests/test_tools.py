"""The measure, metrics, datasets, top words and their picture."""

import subprocess
import sys
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from sklearn.base import BaseEstimator

from skmixture import (
    CoinMixtureEstimator,
    KSpikeMixtureEstimator,
    L1SphericalBasis,
    MixingMeasure,
    SnapshotMixtureEstimator,
    top_documents,
    top_words,
)
from skmixture.datasets import make_blocks, make_coins, make_mixture, make_spikes
from skmixture.metrics import coherence, completion_perplexity, transport_distance
from skmixture.plot import TopWordsDisplay


class Given(BaseEstimator):
    """Another library's model: unnormalised topics, and equal proportions for all."""

    def fit(self, components):
        self.components_ = np.asarray(components, float)
        return self

    def transform(self, X):
        return np.ones((X.shape[0], len(self.components_)))


@pytest.mark.parametrize("n_words", [2, 5])
def test_transport_distance_is_the_best_assignment(n_words):
    a, b = np.random.default_rng(0).dirichlet(np.ones(n_words), (2, 30))
    cost = np.abs(a[:, None] - b).sum(axis=2)
    expected = cost[linear_sum_assignment(cost)].mean()
    assert transport_distance(MixingMeasure(a), MixingMeasure(b)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("atoms", "weights"),
    [
        ([[0.5, 0.6]], None),
        ([[np.nan, 1]], None),
        ([[0, 1]], [np.nan]),
        ([[0, 1]], [1, 1]),
    ],
)
def test_an_invalid_measure_is_refused(atoms, weights):
    with pytest.raises(ValueError, match="atoms|weights"):
        MixingMeasure(atoms, weights)


@pytest.mark.parametrize("first", [[2, 1], [0, 0], [2, -1]])
def test_the_mean_of_factored_atoms_is_that_of_the_atoms(first):
    measure = MixingMeasure([first, [1, 3]], [1, 3], components=[[6, 4, 0], [0, 1, 2]])
    assert_allclose(measure.mean(), measure.weights @ measure.atoms)


def test_factored_atoms_are_clipped_onto_the_simplex():
    measure = MixingMeasure(
        [[2, -1], [0.5, 0.5]], [1, 3], components=[[0.6, 0.4, 0], [0, 0.4, 0.6]]
    )
    assert_allclose(measure.atoms, [[0.75, 0.25, 0], [0.3, 0.4, 0.3]])
    assert_allclose(measure.sample(20_000, 0).mean(axis=0), measure.mean(), atol=0.01)


@pytest.mark.parametrize("make", [make_blocks, make_coins, make_mixture, make_spikes])
def test_generated_counts_follow_their_truth(make):
    X, truth = make(20_000)
    assert np.abs(np.ravel(X.sum(axis=0)) / X.sum() - truth.mean()).sum() < 0.04


def test_completion_perplexity_of_the_uniform_model(blocks):
    assert completion_perplexity(
        Given().fit(np.ones((2, 30))), blocks
    ) == pytest.approx(30)
    with pytest.raises(ValueError, match="nothing to predict"):
        completion_perplexity(Given().fit(np.ones((2, 30))), np.eye(30))


def test_coherence_by_hand():
    X = [[1, 1, 0, 1], [2, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0]]
    model = Given().fit([[2, 1, 0, 0], [2, 0, 1, 0], [2, 0, 0, 1]])
    assert_allclose(coherence(model, X, n_words=2), [1, -1, 0], atol=1e-12)


def test_top_words_by_probability_and_by_relevance():
    model = Given().fit([[6, 3, 1], [6, 1, 3]])
    assert top_words(model, {"the": 0, "dog": 2, "cat": 1}, 1) == [["the"], ["the"]]
    assert top_words(model, ["the", "cat", "dog"], 1, relevance=0) == [["cat"], ["dog"]]
    assert top_words(model, n_words=9) == [[0, 1, 2], [0, 2, 1]]
    with pytest.raises(ValueError, match="vocabulary has 1 words"):
        top_words(model, ["the"])
    with pytest.raises(ValueError, match="not topics"):
        top_words(L1SphericalBasis(3).fit(make_mixture()[0]))


def test_a_coin_models_two_ends_are_weighed_by_its_atoms():
    X, truth = make_spikes(5000, collinear=True, n_words=50)
    model = CoinMixtureEstimator().fit(X)
    best = {words[0] for words in top_words(model, relevance=0.6)}
    assert best == set(truth.atoms[[0, 2]].argmax(axis=1))


def test_top_documents():
    model = SimpleNamespace(transform=lambda X: X)
    assert top_documents(model, [[0.2, 0.8], [0.9, 0.1], [0.5, 0.5]], 2).tolist() == [
        [1, 2],
        [0, 2],
    ]


@pytest.mark.parametrize(
    "Estimator", [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
)
@pytest.mark.parametrize("k", [1, 2, 3, 12])
def test_pictures_keep_users_words_as_text(Estimator, k):
    X, _ = make_blocks(600, k)
    model = Estimator(k + 2).fit(pd.DataFrame(X.toarray()).add_prefix(r"$\bad{$"))
    bars = TopWordsDisplay.from_estimator(model)
    bars.figure_.canvas.draw()
    plt.close(bars.figure_)
    assert [label.get_text() for label in bars.axes_[0].get_yticklabels()] == top_words(
        model
    )[0]
    assert len(bars.axes_) == len(top_words(model)) == model.n_components_


def test_importing_loads_no_heavy_library():
    code = "import sys, skmixture.plot, skmixture.metrics; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ortools", "ot", "matplotlib", "dask"}.intersection(modules)
