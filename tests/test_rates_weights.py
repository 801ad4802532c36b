"""The solver for mixture weights, against closed forms and plain EM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skmixture._mixing.weights import mixture_weights


def test_disjoint_components_get_their_rows_weights():
    likelihood = np.array([[2, 0, 0], [0, 5, 0], [1e-9, 0, 0], [0, 0, 0]])
    fit = mixture_weights(likelihood, np.array([1, 6, 3, 0]), np.ones(3), 1e-10)
    assert_allclose(fit.weights, [0.4, 0.6, 0], atol=1e-9)


@pytest.mark.parametrize("max_iter", [0, 2, 100])
def test_the_gap_bounds_what_em_gains(max_iter):
    rng = np.random.default_rng(0)
    likelihood, shares = rng.gamma(0.3, size=(200, 60)), rng.dirichlet(np.ones(200))
    rival = np.full(60, 1 / 60)
    for _ in range(2000):
        rival *= shares / (likelihood @ rival) @ likelihood
    fit = mixture_weights(likelihood, shares, tol=1e-8, max_iter=max_iter)
    assert shares @ np.log(likelihood @ rival / (likelihood @ fit.weights)) <= fit.gap
    assert fit.converged == (max_iter == 100)


def test_an_impossible_row_is_named():
    with pytest.raises(ValueError, match="Row 1"):
        mixture_weights(np.eye(2), np.ones(2), np.array([1.0, 0]))
