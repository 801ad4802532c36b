"""From coins with unequal totals to the paper's algorithms, which assume one total."""

import numpy as np

from skmixture._core.jit import kernel
from skmixture._core.moments import (
    check_n_spikes,
    measure_from_frequencies,
    spikes_from_frequencies,
)
from skmixture._rates.prior import Prior, atomic_prior
from skmixture._rates.tallies import RIGHT_ANGLE, Tallies, to_angle, to_bias

# The LP's rows. Using more flips would take more coins than there are.
MAX_FLIPS = 256


def empirical_prior(tallies: Tallies, n_cells: int) -> Prior:
    """Put each coin at its own rate (Theorem 3.2), joining rates if they are many."""
    prior = atomic_prior(tallies.angles, tallies.weights)
    if len(prior.masses) <= 8 * n_cells:
        return prior
    places = np.array([prior.left / RIGHT_ANGLE, np.cumsum(prior.masses)])
    groups = np.r_[0, np.diff(np.floor(n_cells * places)).any(axis=0).cumsum()]
    masses = np.bincount(groups, prior.masses)
    rates = np.bincount(groups, prior.masses * to_bias(prior.left)) / masses
    return atomic_prior(to_angle(np.minimum(rates, 1)), masses)


def bernstein_prior(tallies: Tallies, n_cells: int) -> Prior:
    """Run the LP of Theorem 3.3, on as many flips as nine coins in ten have."""
    total = np.quantile(
        np.ceil(tallies.totals), 0.1, weights=tallies.weights, method="inverted_cdf"
    )
    frequencies = frequency_vector(tallies, int(min(total, MAX_FLIPS)))
    biases, weights = measure_from_frequencies(*frequencies, n_cells + 1)
    return atomic_prior(to_angle(biases), weights)


def moment_prior(tallies: Tallies, n_spikes: int) -> Prior:
    """Run the k-spike method of Theorem 3.9, on 2k - 1 flips of each coin."""
    check_n_spikes(n_spikes)
    n_flips = 2 * n_spikes - 1
    if (most := np.ceil(tallies.totals.max())) < n_flips:
        raise ValueError(
            f"solver='lp' needs {n_flips} flips of a coin to find {n_spikes} spikes, "
            f"but no row has more than {most:g}. Lower n_spikes or use solver='auto'."
        )
    biases, weights = spikes_from_frequencies(*frequency_vector(tallies, n_flips))
    return atomic_prior(to_angle(biases), weights)


def frequency_vector(tallies: Tallies, n_flips: int) -> tuple[np.ndarray, float]:
    """Return the share of coins with 0, 1, ... heads in `n_flips`, and their number.

    A longer coin is spread over the outcomes of a draw without replacement, which
    is unbiased; a shorter one is left out. A fractional coin is split between the
    two whole ones on either side of its rate.
    """
    tallies = tallies.take(np.ceil(tallies.totals) >= n_flips)
    totals = np.ceil(tallies.totals)
    heads = np.minimum(tallies.heads * (totals / tallies.totals), totals)
    below = np.floor(heads)
    counts, probabilities = np.zeros(n_flips + 1), np.empty(n_flips + 1)
    for whole, share in (below, 1 - (heads - below)), (below + 1, heads - below):
        _add_draws(
            whole, totals - whole, share * tallies.weights, probabilities, counts
        )
    return counts / counts.sum(), tallies.weights.sum()


@kernel
def _add_draws(
    heads: np.ndarray,
    tails: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each coin's hypergeometric distribution, built outwards from its mode."""
    n = len(counts) - 1
    for i in range(len(heads)):
        if weights[i] == 0:
            continue
        h, t = heads[i], tails[i]
        fewest, most = int(max(0.0, n - t)), int(min(h, n))
        low = high = max(fewest, min(most, int((n + 1) * (h + 1) / (h + t + 2))))
        probabilities[low] = total = 1.0
        while high < most and probabilities[high] > 1e-17:
            ratio = (h - high) * (n - high) / ((high + 1) * (t - n + high + 1))
            probabilities[high + 1] = probabilities[high] * ratio
            high += 1
            total += probabilities[high]
        while low > fewest and probabilities[low] > 1e-17:
            ratio = low * (t - n + low) / ((h - low + 1) * (n - low + 1))
            probabilities[low - 1] = probabilities[low] * ratio
            low -= 1
            total += probabilities[low]
        for k in range(low, high + 1):
            counts[k] += probabilities[k] * (weights[i] / total)
