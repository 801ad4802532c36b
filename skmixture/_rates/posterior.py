"""Each row's posterior under an ensemble of priors: the mean of those under each.

Pieces wider than a coin's likelihood are subdivided, by a rule that depends on its
total alone. So for each total the prior is one discrete measure, and the probabilities
of all outcomes sum to 1; yet intervals do not collapse at 10**9 flips. An atom's share
of a posterior is spread normally, by the standard error of its place.
"""

import math
from typing import NamedTuple

import numpy as np

from skmixture._core.jit import kernel
from skmixture._rates.ensemble import Pieces
from skmixture._rates.tallies import RIGHT_ANGLE, best_log_likelihood

# A spike fewer standard errors than this above a threshold cannot be told from it.
CLEARLY = 4.0
# A slice is at most this many standard errors wide.
_SLICE = 0.3
# Slices on one side of a coin's rate: the likelihood underflows within them.
_MAX_SLICES = 1000
_NEGLIGIBLE = 1e-9


class Posterior(NamedTuple):
    """A summary of each row's posterior.

    `log_evidence` lacks the coefficient, and `mean` is a bias. `lower` and `upper` are
    angles. `tail` is the mass above a threshold, and `null` the probability of being in
    a spike that is not clearly above it.
    """

    log_evidence: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    tail: np.ndarray
    null: np.ndarray


class Likelihoods(NamedTuple):
    """Rows' likelihoods over `exp(scales)`: as `coins`, or tabulated at the pieces."""

    coins: np.ndarray
    tabulated: np.ndarray
    scales: np.ndarray


def of_coins(heads: np.ndarray, tails: np.ndarray, pieces: Pieces) -> Likelihoods:
    angles = np.arctan2(np.sqrt(heads), np.sqrt(tails))
    homes = np.searchsorted(pieces.table[:-1, 1], angles)
    coins = np.column_stack([heads, tails, angles, homes])
    return Likelihoods(coins, np.empty((0, 0)), best_log_likelihood(heads, tails))


def of_table(logs: np.ndarray) -> Likelihoods:
    top = logs.max(axis=1)
    return Likelihoods(np.empty((0, 4)), np.exp(logs - top[:, None], order="C"), top)


def summarise(
    rows: Likelihoods, pieces: Pieces, outside: float, thresholds: np.ndarray
) -> np.ndarray:
    """Return the rows x 6 fields of `Posterior`, with `outside` beyond each end."""
    result = np.zeros((len(rows.scales), 6))
    work = _slices(pieces), np.empty(len(pieces.weights))
    _summarise(rows, pieces, outside, np.array(thresholds, float), *work, result)
    return result


def draw(
    rows: Likelihoods,
    pieces: Pieces,
    members: np.ndarray,
    places: np.ndarray,
    uniforms: np.ndarray,
) -> None:
    """Turn rows x draws of uniforms into angles, in place.

    Each draw has its member of the ensemble, and a row of `places` for the atoms.
    """
    slices = _slices(pieces)
    below = np.empty((len(slices), len(pieces.weights)))
    _draw(rows, pieces, members, places, slices, below, uniforms)


def _slices(pieces: Pieces) -> np.ndarray:
    """Make room for a row's slices: left, right, mass, bias and piece."""
    return np.empty((2 * (len(pieces.table) + _MAX_SLICES), 5))


@kernel
def _summarise(
    rows: Likelihoods,
    pieces: Pieces,
    outside: float,
    thresholds: np.ndarray,
    slices: np.ndarray,
    gains: np.ndarray,
    result: np.ndarray,
) -> None:
    table = pieces.table
    for i in range(len(result)):
        start, stop, evidence = _slice(rows, i, table, slices)
        if len(gains) > 1:
            _average_members(slices, start, stop, pieces.ratios, pieces.weights, gains)
        threshold = thresholds[i]
        total = moment = tail = null = reach = 0.0
        flips = rows.coins[i, 0] + rows.coins[i, 1] if len(rows.coins) else 0.0
        width = 0.5 / math.sqrt(flips + 1e-300)
        for j in range(start, stop):
            left, right, mass = slices[j, 0], slices[j, 1], slices[j, 2]
            total += mass
            moment += mass * slices[j, 3]
            if left == right:
                error = table[int(slices[j, 4]), 6]
                lowest = left - CLEARLY * min(error, width)
                null += mass * (lowest <= threshold + 1e-14)
                reach = max(reach, 8 * error * (mass > _NEGLIGIBLE * evidence))
                if abs(left - threshold) > 1e-14 and threshold < RIGHT_ANGLE:
                    tail += mass * _normal_cdf((left - threshold) / (error + 1e-300))
            elif right > threshold:
                tail += mass * min((right - threshold) / (right - left), 1.0)
        result[i, 0] = math.log(evidence) + rows.scales[i]
        # The sums are rounded in different orders, so a ratio could pass 1.
        result[i, 1] = min(moment / total, 1.0)
        result[i, 4], result[i, 5] = min(tail / total, 1.0), null / total
        for side in range(2 if outside else 0):
            j, wanted = stop - 1 if side else start, outside * total
            while slices[j, 2] < wanted:
                wanted -= slices[j, 2]
                j += 1 - 2 * side
            near, far = slices[j, side], slices[j, 1 - side]
            end = near + (far - near) * (wanted / slices[j, 2])
            if reach:
                below = total * (1 - outside if side else outside)
                end = _quantile(slices, start, stop, table, below, end, reach)
            result[i, 2 + side] = end


@kernel
def _normal_cdf(z: float) -> float:
    return 1.0 * (z > 0) if abs(z) > 8 else 0.5 * math.erfc(-z / math.sqrt(2))


@kernel
def _quantile(
    slices: np.ndarray,
    start: int,
    stop: int,
    table: np.ndarray,
    wanted: float,
    at: float,
    reach: float,
) -> float:
    """Find where the mass below is `wanted`, within `reach` of `at`; atoms spread."""
    low, high = at - reach, at + reach
    for _ in range(60):
        excess, density = -wanted, 1e-300
        for j in range(start, stop):
            left, right, mass = slices[j, 0], slices[j, 1], slices[j, 2]
            if left == right:
                error = table[int(slices[j, 4]), 6] + 1e-300
                z = (at - left) / error
                excess += mass * _normal_cdf(z)
                if abs(z) < 8 and error > 1e-200:
                    density += mass * math.exp(-z * z / 2) / (2.5066282746 * error)
            elif right <= at:
                excess += mass
            elif left < at:
                excess += mass * (at - left) / (right - left)
                density += mass / (right - left)
        if abs(excess) < 1e-7 * wanted:
            break
        low, high = (at, high) if excess < 0 else (low, at)
        at -= excess / density
        if not low < at < high:
            at = (low + high) / 2
    return min(max(at, 0.0), RIGHT_ANGLE)


@kernel
def _average_members(
    slices: np.ndarray,
    start: int,
    stop: int,
    ratios: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Reweigh slices of the mean prior, so that each member keeps its own weight."""
    for m in range(len(gains)):
        gains[m] = 1e-300
    mass = 0.0
    for j in range(start, stop):
        mass += slices[j, 2]
        if j + 1 == stop or slices[j + 1, 4] != slices[j, 4]:
            piece = int(slices[j, 4])
            for m in range(len(gains)):
                gains[m] += mass * ratios[piece, m]
            mass = 0.0
    for m in range(len(gains)):
        gains[m] = weights[m] / gains[m]
    factor = 0.0
    for j in range(start, stop):
        if j == start or slices[j - 1, 4] != slices[j, 4]:
            piece, factor = int(slices[j, 4]), 0.0
            for m in range(len(gains)):
                factor += gains[m] * ratios[piece, m]
        slices[j, 2] *= factor


@kernel
def _draw(
    rows: Likelihoods,
    pieces: Pieces,
    members: np.ndarray,
    places: np.ndarray,
    slices: np.ndarray,
    below: np.ndarray,
    result: np.ndarray,
) -> None:
    ratios, table = pieces.ratios, pieces.table
    for i in range(len(result)):
        start, stop, _ = _slice(rows, i, table, slices)
        for m in range(below.shape[1]):
            below[start, m] = 0.0
        for j in range(np.uint64(start), np.uint64(stop)):
            mass, piece = slices[j, 2], np.uint64(slices[j, 4])
            for m in range(below.shape[1]):
                below[j + np.uint64(1), m] = below[j, m] + mass * ratios[piece, m]
        for k, m in enumerate(members):
            wanted, j, size = result[i, k] * below[stop, m], start, stop - start
            while size > 1:  # a bisection with no branch to mispredict
                j += (size >> 1) * (below[j + (size >> 1), m] <= wanted)
                size -= size >> 1
            left, right = slices[j, 0], slices[j, 1]
            if left == right:
                result[i, k] = places[k, int(table[int(slices[j, 4]), 7])]
            else:
                within = (wanted - below[j, m]) / (below[j + 1, m] - below[j, m])
                result[i, k] = left + (right - left) * within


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
def _slice(
    rows: Likelihoods, i: int, table: np.ndarray, slices: np.ndarray
) -> tuple[int, int, float]:
    """Fill a run of slices with row i's mass; return its start, stop and total.

    For a coin, walk out both ways from its rate until no mass can be left.
    """
    total = 0.0
    if len(rows.tabulated):
        for j in range(len(table)):
            slices[j, 0], slices[j, 1] = table[j, 0], table[j, 1]
            slices[j, 2] = table[j, 2] * rows.tabulated[i, j]
            slices[j, 3], slices[j, 4] = table[j, 3], j
            total += slices[j, 2]
        return 0, len(table), total
    h, t, angle = rows.coins[i, 0], rows.coins[i, 1], rows.coins[i, 2]
    home, best = int(rows.coins[i, 3]), rows.scales[i]
    per_angle = 2 * math.sqrt(h + t) / _SLICE
    start = stop = middle = len(slices) // 2
    for step in (1, -1):
        j, at, likelihood = home, middle - (step < 0), 1.0
        while 0 <= j < len(table) and likelihood > _NEGLIGIBLE * total:
            left, right = table[j, 0], table[j, 1]
            n_slices = int((right - left) * per_angle) + 1
            width, mass = (right - left) / n_slices, table[j, 2] / n_slices
            k = 0 if step > 0 else n_slices - 1
            if j == home:
                k = int((angle - left) / width) if n_slices > 1 else 0
                k = min(k, n_slices - 1) - (step < 0)
            bias, log_p, log_q = table[j, 3], table[j, 4], table[j, 5]
            while 0 <= k < n_slices and likelihood > _NEGLIGIBLE * total:
                if n_slices > 1:
                    bias, log_p, log_q = _probabilities(left + (k + 0.5) * width)
                likelihood = math.exp(h * log_p + t * log_q - best)
                total += mass * likelihood
                slices[at, 0] = left + k * width
                slices[at, 1] = left + (k + 1) * width
                slices[at, 2], slices[at, 3], slices[at, 4] = mass * likelihood, bias, j
                start, stop = min(start, at), max(stop, at + 1)
                at += step
                k += step
                if not 0 < at < len(slices) - 1:
                    likelihood = 0.0
            j += step
    return start, stop, total
