"""Each coin's evidence, posterior mean, quantiles and tail under a `Prior`.

Pieces wider than a coin's likelihood are subdivided, by a rule that depends on its
total alone. So for each total the prior is one discrete measure, and the probabilities
of all outcomes sum to 1; yet intervals do not collapse at 10**9 flips.
"""

import math
from typing import NamedTuple

import numpy as np

from skmixture._core.jit import kernel
from skmixture._core.threads import ThreadMap
from skmixture._rates.prior import Prior
from skmixture._rates.tallies import (
    RIGHT_ANGLE,
    best_log_likelihood,
    distinct_pairs,
    log_probabilities,
    to_bias,
)

# A slice is at most this many standard errors wide.
_SLICE = 0.3
# Slices on one side of a coin's rate: the likelihood underflows within them.
_MAX_SLICES = 1000
_NEGLIGIBLE = 1e-9
_RUN = 4096


class Query(NamedTuple):
    """The posterior mass to leave on each side of an interval, and a tail's start."""

    outside: float = 0.025
    threshold: float = RIGHT_ANGLE


class Posterior(NamedTuple):
    """Log-probability without the coefficient, mean bias, two angles, and a tail."""

    log_evidence: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    tail: np.ndarray


def coin_posterior(
    heads: np.ndarray,
    tails: np.ndarray,
    prior: Prior,
    query: Query,
    thread_map: ThreadMap,
) -> np.ndarray:
    """Return the coins x 5 fields of `Posterior`, under a prior without gaps."""
    centres = prior.centres
    pieces = np.column_stack([*prior, to_bias(centres), *log_probabilities(centres)])
    heads, tails, places = distinct_pairs(heads, tails)
    result = np.empty((len(heads), 5))

    def fill(first: int) -> None:
        run = slice(first, first + _RUN)
        h, t = heads[run], tails[run]
        best, angles = best_log_likelihood(h, t), np.arctan2(np.sqrt(h), np.sqrt(t))
        homes = np.minimum(np.searchsorted(prior.right, angles), len(pieces) - 1)
        slices = np.empty((2 * (len(pieces) + _MAX_SLICES), 4))
        _integrate(h, t, best, angles, homes, pieces, *query, slices, result[run])

    thread_map(fill, range(0, len(heads), _RUN))
    return result.take(places, axis=0)


def piecewise_posterior(
    log_likelihood: np.ndarray, prior: Prior, query: Query
) -> np.ndarray:
    """Return the rows x 5 fields of `Posterior`, from likelihoods at the centres."""
    logs = log_likelihood + np.log(prior.masses)
    top = logs.max(axis=1)
    slices = np.column_stack([*prior, to_bias(prior.centres)])
    result = np.empty((len(logs), 5))
    _summarise_rows(np.exp(logs - top[:, None]), *query, slices, result)
    result[:, 0] += top
    return result


@kernel
def _summarise(
    slices: np.ndarray,
    start: int,
    stop: int,
    outside: float,
    threshold: float,
    result: np.ndarray,
) -> None:
    """Reduce rising slices (left, right, mass, bias) to the fields of `Posterior`."""
    total, moment, tail = 0.0, 0.0, 0.0
    for j in range(start, stop):
        left, right, mass = slices[j, 0], slices[j, 1], slices[j, 2]
        total += mass
        moment += mass * slices[j, 3]
        if left > threshold:
            tail += mass
        elif right > threshold:
            tail += mass * (right - threshold) / (right - left)
    result[0] = math.log(total)
    # The sums are rounded in different orders, so a ratio could pass 1.
    result[1], result[4] = min(moment / total, 1.0), min(tail / total, 1.0)
    for side in range(2):
        j = stop - 1 if side else start
        wanted = outside * total
        while slices[j, 2] < wanted:
            wanted -= slices[j, 2]
            j += 1 - 2 * side
        near, far = slices[j, side], slices[j, 1 - side]
        result[2 + side] = near + (far - near) * (wanted / slices[j, 2])


@kernel
def _summarise_rows(
    masses: np.ndarray,
    outside: float,
    threshold: float,
    slices: np.ndarray,
    result: np.ndarray,
) -> None:
    for i in range(len(masses)):
        for j in range(len(slices)):
            slices[j, 2] = masses[i, j]
        _summarise(slices, np.int64(0), len(slices), outside, threshold, result[i])


@kernel
def _probabilities(angle: float) -> tuple[float, float, float]:
    """Return the bias, log(bias) and log(1 - bias), precise at both ends."""
    rarer = math.sin(min(angle, RIGHT_ANGLE - angle)) ** 2
    log_rarer = math.log(rarer)
    if rarer > 1e-3:  # both branches are quicker than log1p
        log_other = math.log(1 - rarer)
    else:
        series = 1 / 2 + rarer * (1 / 3 + rarer * (1 / 4 + rarer / 5))
        log_other = -rarer * (1 + rarer * series)
    if 2 * angle < RIGHT_ANGLE:
        return rarer, log_rarer, log_other
    return 1 - rarer, log_other, log_rarer


@kernel
def _integrate(
    heads: np.ndarray,
    tails: np.ndarray,
    best: np.ndarray,
    angles: np.ndarray,
    homes: np.ndarray,
    pieces: np.ndarray,
    outside: float,
    threshold: float,
    slices: np.ndarray,
    result: np.ndarray,
) -> None:
    """Walk out both ways from each coin's rate, until no mass can be left."""
    middle = len(slices) // 2
    for i in range(len(heads)):
        h, t = heads[i], tails[i]
        per_angle = 2 * math.sqrt(h + t) / _SLICE
        total, start, stop = 0.0, middle, middle
        for step in (1, -1):
            j, at, likelihood = homes[i], middle - (step < 0), 1.0
            while 0 <= j < len(pieces) and likelihood > _NEGLIGIBLE * total:
                left, right = pieces[j, 0], pieces[j, 1]
                n_slices = int((right - left) * per_angle) + 1
                width, mass = (right - left) / n_slices, pieces[j, 2] / n_slices
                k = 0 if step > 0 else n_slices - 1
                if j == homes[i]:
                    k = int((angles[i] - left) / width) if n_slices > 1 else 0
                    k = min(k, n_slices - 1) - (step < 0)
                bias, log_p, log_q = pieces[j, 3], pieces[j, 4], pieces[j, 5]
                while 0 <= k < n_slices and likelihood > _NEGLIGIBLE * total:
                    if n_slices > 1:
                        bias, log_p, log_q = _probabilities(left + (k + 0.5) * width)
                    likelihood = math.exp(h * log_p + t * log_q - best[i])
                    total += mass * likelihood
                    slices[at, 0] = left + k * width
                    slices[at, 1] = left + (k + 1) * width
                    slices[at, 2], slices[at, 3] = mass * likelihood, bias
                    start, stop = min(start, at), max(stop, at + 1)
                    at += step
                    k += step
                    if not 0 <= at < len(slices):
                        likelihood = 0.0
                j += step
        _summarise(slices, start, stop, outside, threshold, result[i])
        result[i, 0] += best[i]
