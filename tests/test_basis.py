"""LRSS §4: the subspace, the John ellipsoid, Lemma 4.5 and the final adjustment."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

from skmixture import L1SphericalBasis, MixingMeasure
from skmixture._basis.john import john_ellipsoid
from skmixture._basis.subspace import Subspace
from skmixture._mixing.measure import onto_simplex
from skmixture.datasets import make_documents, make_mixture


def scaled_pair_matrix(X, shares):
    """Form the 2-snapshot matrix densely, each document counting as its length."""
    pairs = sum((np.outer(x, x) - np.diag(x)) / (x.sum() - 1) for x in X) / X.sum()
    return pairs / np.sqrt(np.outer(shares, shares))


def test_eigenpairs_match_a_dense_solver():
    X = make_mixture(2000, 60, n_words=np.arange(2000) % 20 + 2)[0].toarray()
    basis = L1SphericalBasis(3).fit(X)
    values, vectors = np.linalg.eigh(scaled_pair_matrix(X, basis.word_shares_))
    assert_allclose(basis.eigenvalues_, values[:-4:-1], rtol=1e-3)
    axes = basis.components_ / np.sqrt(basis.word_shares_)
    assert_allclose(axes @ axes.T, np.eye(3), atol=1e-4)
    assert_allclose(np.linalg.svd(axes @ vectors[:, -3:])[1], 1, atol=1e-3)


def test_large_negative_eigenvalues_are_passed_over():
    # Forty pairs of words that only occur together have forty eigenvalues near -1.
    X = np.repeat(np.eye(40), 2, axis=1)
    basis = L1SphericalBasis(5).fit(X, sample_weight=np.arange(10, 50))
    assert basis.n_components_ == 5
    assert basis.eigenvalues_.min() > 0.9


def test_john_ellipsoid_of_a_box_with_idle_faces():
    faces = np.vstack([np.diag([1.0, 10.0]), [[0.3, 3.0], [0.1, -5.0]]])
    assert_allclose(john_ellipsoid(faces, 1e-6), np.diag([1.0, 100.0]), atol=1e-2)


@pytest.mark.parametrize("seed", range(4))
def test_john_ellipsoid_sandwiches_the_polytope(seed):
    rng = np.random.default_rng(seed)
    faces = rng.standard_t(3, (300, 4))
    shape = john_ellipsoid(faces)
    assert np.einsum("ij,jk,ik->i", faces, np.linalg.inv(shape), faces).max() <= 1.1
    for direction in rng.normal(size=(10, 4)):
        vertex = linprog(
            direction, np.vstack([faces, -faces]), np.ones(600), bounds=(None, None)
        ).x
        assert vertex @ shape @ vertex <= 4 + 1e-9


@pytest.fixture(scope="module")
def needle():
    """Two broad topics, and a rare one on two words: a long, thin axis for an SVD."""
    n = 3000
    atoms = np.zeros((3, n))
    atoms[0, 2 : n // 2], atoms[1, n // 2 :], atoms[2, :2] = 1, 1, 1
    truth = MixingMeasure(onto_simplex(atoms), [0.4995, 0.4995, 0.001])
    return make_documents(truth, 10_000, 100), truth


def test_lemma_4_5_holds_where_a_plain_svd_fails(needle):
    X, truth = needle
    epsilon, n = 0.3, X.shape[1]
    basis = L1SphericalBasis(3, epsilon=epsilon).fit(X)
    assert (basis.eigenvalues_ > 0.3).all() and basis.n_components_ == 2
    assert not basis.transform(X[:5])[:, 2].any()

    # Among N copies of the words, x has the norms |x / √shares|₂ / √N and
    # |x / shares|∞ / N; L is distortion_ / √N, so N cancels in every property.
    shares, axes, bound = basis.word_shares_, basis.components_[:2], basis.distortion_
    assert bound < 2
    angles = np.linspace(0, np.pi, 200)
    unit = np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    assert np.abs(unit / shares).max() <= bound + 1e-9  # (i)
    lengths = 1 / np.abs(unit).sum(axis=1)
    assert (lengths >= 1 - 1e-6).all() and (lengths <= bound).all()  # (ii)
    single_words = basis.transform(sparse.identity(n))
    assert np.linalg.norm(single_words, axis=1).max() <= bound + 1e-9  # (iii)
    in_box = np.array([[1, 0, 0], [0, 1, 0], [1, -1, 0.002]]) @ truth.atoms
    residuals = in_box - (in_box / shares) @ axes.T @ axes
    assert np.linalg.norm(residuals / np.sqrt(shares), axis=1).max() <= epsilon  # (iv)

    svd = np.linalg.svd(truth.atoms * np.sqrt(truth.weights)[:, None], False)[2]
    assert np.linalg.norm(svd, axis=0).max() * np.sqrt(n) > 15 * bound  # (i), (iii)
    assert (1 / np.abs(svd).sum(axis=1)).max() * np.sqrt(n) > 15 * bound  # (ii)


def test_eigenpairs_inside_the_kept_axes():
    whole = Subspace(np.eye(3), np.array([3.0, 2, 1]), np.ones(3), 0.0, np.eye(3))
    kept = whole.within(np.array([[0, 0], [1, 1], [1, -1]]) / 2**0.5)
    assert_allclose(kept.values, [2, 1])
    assert_allclose(np.abs(kept.vectors), np.eye(3)[:, 1:], atol=1e-12)


def test_a_fine_resolution_keeps_the_thin_axis(needle):
    assert L1SphericalBasis(3, epsilon=0.01).fit(needle[0]).n_components_ == 3


def test_the_final_adjustment_is_nearest_in_l1():
    for point in np.random.default_rng(0).normal(0.2, 0.4, (10, 5)):
        eye = np.eye(5)
        nearest = linprog(
            np.repeat([0, 1], 5),
            np.block([[eye, -eye], [-eye, -eye]]),
            np.append(point, -point),
            [np.repeat([1, 0], 5)],
            [1],
        )
        distance = np.abs(onto_simplex(point[None])[0] - point).sum()
        assert distance == pytest.approx(nearest.fun)


def test_the_round_trip_recovers_the_true_distributions():
    X, truth = make_mixture(20_000, n_words=50)
    basis = L1SphericalBasis(3).fit(X)
    coordinates = basis.transform(truth.atoms)
    assert 0.3 < coordinates.std() < 3
    assert (
        np.abs(basis.inverse_transform(coordinates) - truth.atoms).sum(1).max() < 0.05
    )
    assert_allclose(
        basis.transform(np.zeros((1, 300)))[0], basis.transform(X).mean(axis=0)
    )
