"""LRSS section 3, and the door to OR-Tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

from skmixture import CoinMixtureEstimator
from skmixture._core.lp import solve_linear_program
from skmixture._core.moments import (
    bernstein_matrix,
    gauss_quadrature,
    pascal_matrix,
    spikes_from_moments,
)
from skmixture._rates.moment_solvers import frequency_vector
from skmixture._rates.tallies import tally


def test_linear_program_agrees_with_scipy():
    rng = np.random.default_rng(0)
    matrix, cost = sparse.csr_array(rng.random((5, 12))), rng.normal(size=12)
    sides = matrix @ rng.random(12)
    expected = optimize.linprog(cost, A_eq=matrix, b_eq=sides)
    assert_allclose(solve_linear_program(cost, matrix, sides), expected.x, atol=1e-8)


def test_infeasible_program_is_an_error():
    with pytest.raises(RuntimeError, match="INFEASIBLE"):
        solve_linear_program([1.0], np.ones((1, 1)), [-1.0])


def test_pascal_matrix_turns_frequencies_into_moments():
    biases = np.array([0, 0.3, 0.9, 1])
    frequencies = bernstein_matrix(7, biases)
    assert_allclose(frequencies, stats.binom.pmf(np.arange(8)[:, None], 7, biases))
    assert_allclose(pascal_matrix(7) @ frequencies, biases ** np.arange(8)[:, None])


def test_gauss_quadrature_of_the_uniform_measure_is_legendre():
    fine, coarse = (np.polynomial.legendre.leggauss(n) for n in (30, 4))
    nodes, weights = gauss_quadrature(*fine, 4)
    assert_allclose(nodes, coarse[0])
    assert_allclose(weights, coarse[1] / 2)


def test_gauss_quadrature_keeps_a_measure_with_fewer_atoms():
    nodes, weights = gauss_quadrature(np.array([0.2, 0.6]), np.array([0.3, 0.7]), 5)
    assert_allclose([nodes, weights], [[0.2, 0.6], [0.3, 0.7]])


@pytest.mark.parametrize("k", range(1, 7))
def test_exact_moments_identify_k_spikes(k):
    biases, weights = (np.arange(k) + 0.4) / k, np.arange(1, k + 1) / (k * (k + 1) / 2)
    moments = biases ** np.arange(2 * k)[:, None] @ weights
    found = spikes_from_moments(moments, np.zeros(2 * k))
    assert_allclose(found, [biases, weights], atol=1e-6)


def test_impossible_moments_give_a_valid_measure():
    moments = np.array([1, 0.5, 0.2, 0.1])  # a negative variance
    nodes, weights = spikes_from_moments(moments, np.array([0, 1e-3, 0.1, 0.1]))
    assert nodes @ weights == pytest.approx(0.5)
    assert_allclose(nodes, 0.5, atol=0.01)


def test_unequal_totals_are_reduced_by_hypergeometric_weights():
    heads, tails = np.array([[3.0, 400, 0, 12, 1], [7, 9000, 10, 0, 2]])
    weights = np.arange(1.0, 6)
    found, n_coins = frequency_vector(tally(heads, tails, weights), 10)
    chances = stats.hypergeom.pmf(np.arange(11)[:, None], heads + tails, heads, 10)
    assert n_coins == 10  # the short coin is left out
    assert_allclose(found, chances[:, :4] @ weights[:4] / 10, atol=1e-15)


def fit_expected_counts(biases, weights, n_flips, **parameters):
    heads = np.arange(n_flips + 1)
    counts = 1e12 * stats.binom.pmf(heads[:, None], n_flips, biases) @ weights
    model = CoinMixtureEstimator(**parameters)
    model.fit(np.column_stack([heads, n_flips - heads]), sample_weight=counts)
    return stats.wasserstein_distance(model.biases_, biases, model.weights_, weights)


@pytest.mark.parametrize("n_flips", [4, 8, 16, 32])
def test_theorems_3_2_and_3_3(n_flips):
    biases = np.r_[0.4, np.linspace(0, 1, 500)]
    weights = np.r_[0.5, np.full(500, 0.001)]
    empirical = fit_expected_counts(biases, weights, n_flips, solver="empirical")
    assert 0.2 < empirical * np.sqrt(n_flips) < 0.3
    assert fit_expected_counts(biases, weights, n_flips, solver="lp") * n_flips < 0.6


@pytest.mark.parametrize("n_flips", [5, 20])
def test_theorem_3_9(n_flips):
    truth = np.array([0.1, 0.45, 0.8]), np.array([0.2, 0.5, 0.3])
    assert fit_expected_counts(*truth, n_flips, solver="lp", n_spikes=3) < 1e-6
