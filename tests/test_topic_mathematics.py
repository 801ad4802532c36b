"""The topic kernels and the prior, against plain NumPy, enumeration and simulation."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, logsumexp

from skmixture import SnapshotMixtureEstimator
from skmixture._data.validate import check_counts
from skmixture._mixing.dirichlets import INFERENCE, DirichletMixture
from skmixture._mixing.tables import Rows, Words
from skmixture._mixing.weigh import weigh
from skmixture._topics.sweep import Documents, Sweeps, as_table, sweep
from skmixture.datasets import make_mixture


@pytest.mark.parametrize("k", [3, 16, 20, 40, 64, 70])
def test_sweep_matches_plain_numpy(k):
    rng = np.random.default_rng(k)
    X = rng.poisson(1, (6, 50)) * rng.choice([0.4, 1], (6, 50))
    W, D = rng.gamma(1, 2, (50, k)), rng.gamma(1, 1, (6, k))
    alpha, eta, weights = rng.uniform(0.05, 0.3, (6, k)), 0.05, rng.integers(1, 4, 6)

    first = (D + alpha)[:, None] * (W + eta) / W.sum(axis=0)
    own = first / first.sum(axis=2, keepdims=True) * np.minimum(X, 1)[:, :, None]
    purity = 4 / np.count_nonzero(X, axis=1, keepdims=True) + 0.05
    echo = np.clip(D / (alpha + D**2 * purity), 1, 2)
    second = np.maximum((D + alpha)[:, None] - echo[:, None] * own, alpha[:, None])
    second *= np.maximum(W + eta - own, eta) / W.sum(axis=0)
    assigned = X[:, :, None] * second / second.sum(axis=2, keepdims=True)

    documents, out = Documents(*map(as_table, (D, D, alpha))), as_table(0 * W)
    objective = sweep(
        Rows.of(check_counts(X), weights.astype(float)),
        Words.of(as_table(W), W.sum(axis=0), eta, 1),
        documents,
        Sweeps(1, momentum=0.5, echo=2.0),
        out,
    )
    new, others = assigned.sum(axis=1), alpha.sum(axis=1) + X.sum(axis=1) - 1
    assert_allclose(documents.latest[:, :k], new, rtol=1e-4)
    ahead = np.maximum(1.5 * new - 0.5 * D, new / 10)
    assert_allclose(documents.ahead[:, :k], ahead, rtol=1e-3)
    assert_allclose(out[:, :k], np.tensordot(weights, assigned, 1), rtol=1e-4)
    logs = X * np.log(second.sum(axis=2) / others[:, None])
    assert objective == pytest.approx(weights @ logs.sum(axis=1), rel=1e-5)


def enumerated(words, topics, prior):
    """Sum over every assignment of the words: the evidence, and the posterior mean."""
    paths = np.array(list(itertools.product(range(len(topics)), repeat=len(words))))
    after = (paths[:, :, None] == range(len(topics))).sum(axis=1) + prior.alphas[
        :, None
    ]
    terms = gammaln(after).sum(axis=2) - gammaln(after.sum(axis=2))
    before = gammaln(prior.alphas).sum(axis=1) - gammaln(prior.precisions)
    terms += (np.log(prior.weights) - before)[:, None] + np.log(
        topics[paths, words]
    ).sum(1)
    evidence, means = logsumexp(terms), after / after.sum(axis=2, keepdims=True)
    return evidence, np.tensordot(np.exp(terms - evidence), means)


@pytest.mark.parametrize("n_components", [1, 5, 40])
@pytest.mark.parametrize("precision", [0.1, 1, 10, 5000])
def test_filtering_matches_enumeration(n_components, precision):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(8, 0.3), 3)
    alphas = precision * rng.dirichlet([2, 2, 2], n_components)
    prior = DirichletMixture(alphas, rng.dirichlet(np.full(n_components, 3)))
    documents = [rng.choice(8, n, p=topics[n % 3]) for n in [1, 2, 3, 5, 6] * 4]
    evidence, means = zip(
        *(enumerated(d, topics, prior) for d in documents), strict=True
    )
    X = check_counts([np.bincount(words, minlength=8) for words in documents])
    errors = np.abs(prior.log_probability(X, topics.T) - evidence)
    assert errors.mean() < 0.1
    assert (
        errors[::5].max() < 1e-2 and errors[1::5].max() < 1e-2
    )  # exact up to two words
    blank = Documents.blank(20, alphas[0])
    found = weigh(
        Rows.of(X, None), Words.fixed(topics.T), prior.components, *blank[1:], INFERENCE
    )
    assert np.abs(found.means - means).mean() < 0.02


@pytest.mark.parametrize(("n_words", "length"), [(4, 3), (4, 12), (3, 40), (2, 3000)])
@pytest.mark.parametrize("concentration", [0.03, 1])
def test_all_documents_of_a_length_have_probability_one(n_words, length, concentration):
    X, _ = make_mixture(2000, n_words, min(n_words, 3), concentration=concentration)
    model = SnapshotMixtureEstimator(min(n_words, 3)).fit(X)
    bars = np.array(
        list(itertools.combinations_with_replacement(range(length + 1), n_words - 1))
    )
    documents = np.diff(bars, prepend=0, append=length)
    least = 0.9 if length < 100 else np.exp(-0.002 * length)
    assert least < np.exp(model.score_samples(documents)).sum() < 1.01


def test_steps_recover_a_dirichlet_given_the_topics():
    X, truth = make_mixture(4000, 200, 5, concentration=0.2, n_words=30, n_atoms=4000)
    rows, words = (
        Rows.of(check_counts(X), np.ones(4000)),
        Words.fixed(truth.components.T),
    )
    prior = DirichletMixture.single(np.arange(1.0, 6))
    for _ in range(30):
        blank = Documents.blank(4000, prior.alphas[0])
        found = weigh(rows, words, prior.components, *blank[1:], INFERENCE)
        prior = prior.step(found.draws, found.sums, memory=0)
    assert_allclose(prior.alphas[0], 0.2, rtol=0.1)


def test_moments_and_atoms_describe_all_the_mass():
    rng = np.random.default_rng(0)
    prior = DirichletMixture(
        rng.gamma(1, [[0.2], [3], [900]], (3, 4)), np.array([0.5, 0.3, 0.2])
    )
    draws = prior.draw(rng.choice(3, 200_000, p=prior.weights), rng)
    assert_allclose(prior.covariance(), np.cov(draws.T), atol=1e-3)
    atoms, weights = prior.quantise(0.02)
    assert_allclose(weights @ atoms, draws.mean(axis=0), atol=0.01)
    assert_allclose(
        np.cov(atoms.T, aweights=weights, ddof=0), np.cov(draws.T), atol=5e-3
    )
