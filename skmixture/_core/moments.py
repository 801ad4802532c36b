"""The coin problem by moments: LRSS section 3 and 3.1.

Every function that learns a measure on [0, 1] returns ``(nodes, weights)``, with
rising nodes and positive weights that sum to 1.
"""

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import comb, gammaln, xlog1py, xlogy

from skmixture._core.lp import solve_linear_program

# Beyond this, 2k - 1 moments in float64 no longer tell k spikes apart.
MAX_SPIKES = 8

Atoms = tuple[np.ndarray, np.ndarray]


def check_n_spikes(n_spikes: int) -> None:
    """Refuse more spikes than moments can tell apart."""
    if n_spikes > MAX_SPIKES:
        raise ValueError(
            f"solver='lp' serves at most {MAX_SPIKES} spikes, got {n_spikes}: the "
            "samples needed grow exponentially. Use solver='auto'."
        )


def bernstein_matrix(n_flips: int, biases: np.ndarray) -> np.ndarray:
    """Return B[i, j], the probability of i heads in `n_flips` at ``biases[j]``."""
    heads = np.arange(n_flips + 1.0)[:, None]
    tails = n_flips - heads
    log_ways = gammaln(n_flips + 1) - gammaln(heads + 1) - gammaln(tails + 1)
    return np.exp(log_ways + xlogy(heads, biases) + xlog1py(tails, -biases))


def pascal_matrix(n_flips: int) -> np.ndarray:
    """Return the map from the frequency vector to the moments g_0, ..., g_K.

    It is the paper's Pascal matrix, C(K - i, j - i), over the C(K, j) that
    normalise the frequencies.
    """
    j = np.arange(n_flips + 1)
    i = j[:, None]
    return comb(n_flips - i, j - i) / comb(n_flips, j)


def frequency_errors(frequencies: np.ndarray, n_coins: float) -> np.ndarray:
    """Return each frequency's standard error, counting an empty cell as one coin."""
    return np.sqrt((frequencies + 1 / n_coins) / n_coins)


def measure_from_frequencies(
    frequencies: np.ndarray, n_coins: float, n_grid: int = 257
) -> Atoms:
    """Solve the Bernstein LP of Theorem 3.3.

    Finds the measure on a grid whose frequency vector is nearest to `frequencies`
    (the share of coins with 0, ..., K heads), in L1 weighted by standard errors.
    """
    grid = _grid(n_grid)
    features = bernstein_matrix(len(frequencies) - 1, grid)
    noise = np.diag(frequency_errors(frequencies, n_coins))
    return _nearest_measure(grid, features, frequencies, noise)


def spikes_from_frequencies(frequencies: np.ndarray, n_coins: float) -> Atoms:
    """Learn at most k spikes from the 2k frequencies of coins flipped 2k - 1 times."""
    pascal = pascal_matrix(len(frequencies) - 1)
    errors = pascal * frequency_errors(frequencies, n_coins)
    return spikes_from_moments(pascal @ frequencies, errors)


def spikes_from_moments(
    moments: np.ndarray, errors: np.ndarray, n_grid: int = 257
) -> Atoms:
    """Learn at most k spikes on [0, 1] from noisy moments (Theorem 3.9).

    An LP moves the moments to the nearest that some measure on [0, 1] has, and that
    measure's k-point Gauss quadrature is the one k-spike measure that shares them.

    Parameters
    ----------
    moments : ndarray of shape (2k,)
        Estimates of g_0 = 1, g_1, ..., g_{2k-1}, where g_i is the mean of x**i.
    errors : ndarray of shape (2k,) or (2k, n_sources)
        Their standard errors, or a factor F of their covariance F @ F.T. Errors of
        moments are strongly correlated, so the factor gives better spikes.
    n_grid : int
        The number of points on which the LP may put weight.

    Returns
    -------
    nodes, weights : ndarray of shape (n_found,)
        Fewer than k when the nearest valid moments are those of fewer spikes.
    """
    n_spikes = len(moments) // 2
    check_n_spikes(n_spikes)
    grid = _grid(n_grid)
    noise = np.diag(errors) if errors.ndim == 1 else errors
    # Powers of x are nearly parallel on [0, 1]; Chebyshev polynomials are not.
    change = _chebyshev_coefficients(len(moments))
    features = np.polynomial.chebyshev.chebvander(2 * grid - 1, len(moments) - 1).T
    valid = _nearest_measure(
        grid, features[1:], change[1:] @ moments, change[1:] @ noise
    )
    return gauss_quadrature(*valid, n_spikes)


def gauss_quadrature(atoms: np.ndarray, weights: np.ndarray, n_nodes: int) -> Atoms:
    """Return the `n_nodes` spikes that share a measure's first 2 n_nodes - 1 moments.

    Lanczos on the atoms gives the Jacobi matrix without the Hankel matrix of the
    moments, which may be singular. A measure with fewer atoms keeps its own.
    """
    vectors = [np.sqrt(weights / weights.sum())]
    diagonal, off_diagonal = [], []
    while True:
        following = atoms * vectors[-1]
        diagonal.append(following @ vectors[-1])
        basis = np.array(vectors)
        for _ in range(2):  # once leaves rounding error along earlier vectors
            following -= basis @ following @ basis
        norm = np.linalg.norm(following)
        if len(vectors) == n_nodes or norm <= 1e-10 * np.abs(atoms).max():
            break
        off_diagonal.append(norm)
        vectors.append(following / norm)
    nodes, rotation = eigh_tridiagonal(np.array(diagonal), np.array(off_diagonal))
    return np.clip(nodes, atoms.min(), atoms.max()), rotation[0] ** 2


def _grid(n_grid: int) -> np.ndarray:
    """Space points evenly in arcsin(sqrt(x)), where polynomials vary evenly."""
    return np.sin(np.linspace(0, np.pi / 2, n_grid)) ** 2


def _chebyshev_coefficients(size: int) -> np.ndarray:
    """Return C with T_i(2x - 1) = sum_j C[i, j] x**j."""
    rows = np.zeros((size, size))
    rows[0, 0], rows[1, :2] = 1, (-1, 2)
    for i in range(2, size):
        rows[i] = 4 * np.roll(rows[i - 1], 1) - 2 * rows[i - 1] - rows[i - 2]
    return rows


def _nearest_measure(
    grid: np.ndarray, features: np.ndarray, targets: np.ndarray, noise: np.ndarray
) -> Atoms:
    """Minimise |r|_1 over weights z with ``features @ z = targets + noise @ r``."""
    n_rows, n_grid = features.shape
    # Only the direction of a column matters to feasibility; its size is its cost.
    sizes = np.abs(noise).max(axis=0)
    directions = noise[:, sizes > 0] / sizes[sizes > 0]
    costs = sizes.max() / sizes[sizes > 0]
    costs = np.minimum(costs / costs.min(initial=np.inf), 1e6)
    # A dear slack on each row keeps the LP feasible where the noise has low rank.
    slack = np.hstack([directions, np.eye(n_rows)])
    costs = np.append(costs, np.full(n_rows, 100 * costs.max(initial=1.0)))
    matrix = np.block(
        [
            [features, slack, -slack],
            [np.ones(n_grid), np.zeros(2 * len(costs))],
        ]
    )
    matrix[np.abs(matrix) < 1e-12] = 0
    sides = np.append(targets, 1.0)
    cost = np.concatenate([np.zeros(n_grid), costs, costs]) / costs.max()
    weights = solve_linear_program(cost, matrix, sides)[:n_grid]
    used = weights > 1e-12
    return grid[used], weights[used] / weights[used].sum()
