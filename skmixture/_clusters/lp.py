"""k spikes from their projections on lines: LRSS §6."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmixture._basis.subspace import CLEAR_OF_NOISE, Subspace
from skmixture._core.agglomerate import agglomerate, merging_matrix
from skmixture._core.jit import kernel
from skmixture._core.lp import solve_linear_program
from skmixture._core.moments import spikes_from_moments
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import row_sums
from skmixture._data.runs import row_slices, slice_rows
from skmixture._mixing.measure import onto_simplex

MAX_SPIKES = 5  # the documents needed grow exponentially with the number of spikes
_DOCUMENTS_PER_SPIKE = 20
_N_DIRECTIONS = 16
_STEP = 1e-6  # of the finite differences that give mixed moments
_CHUNK = 2**18  # estimates held at once


class Frame(NamedTuple):
    """Coordinates z in which the mixture has mean 0 and covariance I.

    The distribution p has z = p @ `words`, and z stands for `mean` + `axes` @ z.
    """

    mean: np.ndarray
    words: np.ndarray
    axes: np.ndarray


class Slice(NamedTuple):
    """The mixture as seen along one direction, and the spikes that this suggests."""

    direction: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray
    lifted: np.ndarray

    def reliability(self, n_spikes: int) -> float:
        """Return min pᵢ ∏|xᵢ - xⱼ|, by which errors in the moments are divided."""
        gaps = np.abs(self.nodes[:, None] - self.nodes) + np.eye(len(self.nodes))
        missing = n_spikes - len(self.nodes)  # as if they lay very near to others
        return float((self.weights * gaps.prod(axis=1)).min() * 0.05**missing)


def require_long_documents(corpus: Corpus, n_spikes: int) -> None:
    """Refuse a corpus in which too few documents show 2k - 1 words."""
    found = count_long_documents(corpus, 2 * n_spikes - 1)
    if n_spikes > 1 and found < (needed := _DOCUMENTS_PER_SPIKE * n_spikes):
        raise ValueError(
            f"solver='lp' needs at least {needed} documents of 2k - 1 = "
            f"{2 * n_spikes - 1} or more words to find {n_spikes} spikes, but there "
            f"are {found:g}. Lower n_components, raise aperture, or use solver='auto'."
        )


def count_long_documents(corpus: Corpus, n_words: int) -> float:
    """Count the documents that have at least so many words."""
    return corpus.blocks.total(_count_long_documents, n_words)[0]


def _long_weights(block: Block, n_words: int) -> np.ndarray:
    lengths = row_sums(block.counts, np.ceil(block.counts.data))
    return block.weights * (lengths >= n_words)


def _count_long_documents(block: Block, n_words: int) -> tuple[float]:
    return (_long_weights(block, n_words).sum(),)


def whitened_frame(corpus: Corpus, subspace: Subspace, n_spikes: int) -> Frame:
    """Centre and whiten the directions in which the mixture clearly varies."""
    roots = np.sqrt(subspace.copies)[:, None]
    words = subspace.vectors / roots
    centre = corpus.frequencies @ words
    covariance = np.diag(subspace.values) - np.outer(centre, centre)
    variances, rotation = np.linalg.eigh(covariance)
    clear = variances > max(CLEAR_OF_NOISE * subspace.noise, 1e-6)
    kept = np.flatnonzero(clear)[::-1][: n_spikes - 1]
    spreads, rotation = np.sqrt(variances[kept]), rotation[:, kept]
    return Frame(
        corpus.frequencies,
        (words - centre) @ (rotation / spreads),
        (subspace.vectors * roots) @ (rotation * spreads),
    )


def spikes_from_slices(
    corpus: Corpus,
    subspace: Subspace,
    n_spikes: int,
    epsilon: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `n_spikes` distributions over words, and their weights."""
    frame = whitened_frame(corpus, subspace, n_spikes)
    rank = frame.words.shape[1]
    if not rank:
        return frame.mean[None], np.ones(1)
    directions = rng.normal(size=(_N_DIRECTIONS if rank > 1 else 1, rank))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    slices = _solve_slices(corpus, frame, directions, n_spikes, epsilon)
    candidates = np.vstack([view.lifted for view in slices])
    masses = fit_slices(candidates, slices, n_spikes)
    atoms = _Atoms(candidates[masses > 1e-9], masses[masses > 1e-9])
    points, weights = agglomerate(atoms, n_spikes, _Atoms.costs, _Atoms.merge)
    return onto_simplex(frame.mean + points @ frame.axes.T), weights / weights.sum()


def _solve_slices(
    corpus: Corpus, frame: Frame, directions: np.ndarray, n_spikes: int, epsilon: float
) -> list[Slice]:
    """Solve the coin problem along each direction (§6.1), and lift its nodes."""
    projected = frame.words @ directions.T
    # By Chebyshev's inequality, at most epsilon of the mixture lies beyond the reach.
    reach = 2 / np.sqrt(epsilon)
    lows = np.maximum(projected.min(axis=0), -reach)
    spans = np.minimum(projected.max(axis=0), reach) - lows
    nudges = _STEP * np.pad(frame.words, ((0, 0), (1, 0)))
    biases = ((projected - lows) / spans)[:, None, :] + nudges[:, :, None]
    sums, products, n_documents = corpus.blocks.total(
        _moment_totals, np.ascontiguousarray(biases), 2 * n_spikes - 1
    )
    moments = sums / n_documents
    # The mean of x^j z is the slope, along z, of the mean of x^(j+1) / (j+1).
    orders = np.arange(1, 2 * n_spikes)[:, None, None]
    mixed = (moments[1:, 1:] - moments[1:, :1]) / (_STEP * orders)

    slices = []
    for line, direction in enumerate(directions):
        means = moments[:, 0, line]
        covariance = products[line] / n_documents - np.outer(means, means)
        variances, axes = np.linalg.eigh(covariance / n_documents)
        solid = variances > 1e-12 * abs(variances[-1])  # the rest is rounding error
        errors = axes[:, solid] * np.sqrt(variances[solid])
        nodes, weights = spikes_from_moments(means, errors)
        powers = np.vander(nodes, increasing=True).T
        lifted = np.linalg.lstsq(powers, mixed[: len(nodes), :, line])[0]
        nodes, lifted = lows[line] + spans[line] * nodes, lifted / weights[:, None]
        lifted += np.outer(nodes - lifted @ direction, direction)
        slices.append(Slice(direction, nodes, weights, lifted.clip(-reach, reach)))
    return slices


def _moment_totals(block: Block, biases: np.ndarray, degree: int) -> tuple:
    """Total each long document's estimates of the moments, and their products."""
    weights = _long_weights(block, degree)
    n_words, *shape = biases.shape
    sums = np.zeros((degree + 1, *shape))
    products = np.zeros((shape[1], degree + 1, degree + 1))
    for rows in row_slices(block.counts, 1 + len(weights) * sums.size // _CHUNK):
        counts = slice_rows(block.counts, rows)
        estimates = moment_estimates(counts, biases.reshape(n_words, -1), degree)
        sums += np.tensordot(weights[rows], estimates, 1).reshape(sums.shape)
        plain = np.ascontiguousarray(estimates[:, :, : shape[1]].T)
        products += (plain * weights[rows]) @ plain.transpose(0, 2, 1)
    return sums, products, weights.sum()


def moment_estimates(
    counts: sparse.csr_array, biases: np.ndarray, degree: int
) -> np.ndarray:
    """Estimate (p @ biases)^j without bias, for each row's p and j <= `degree`.

    §6.1 flips a coin of bias ``biases[w]`` for each word w. The chance that j words,
    drawn without replacement, all come up heads is the same with less noise.

    Returns
    -------
    ndarray of shape (n_rows, degree + 1, n_columns)
        Zero where a row has fewer than j words.
    """
    # A last column of sure coins counts the ways to draw j words.
    biases = np.column_stack([biases, np.ones(len(biases))])
    sums = np.zeros((counts.shape[0], degree + 1, biases.shape[1]))
    _symmetric_sums(counts.indptr, counts.indices, counts.data, biases, sums)
    return sums[:, :, :-1] / np.maximum(sums[:, :, -1:], 1e-300)


@kernel
def _symmetric_sums(
    starts: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    biases: np.ndarray,
    out: np.ndarray,
) -> None:
    """Expand each row's ∏(1 + size * bias * t) over its words, in powers of t.

    A count x is ceil(x) words of equal size.
    """
    n_rows, n_orders, n_columns = out.shape
    for row in range(n_rows):
        for column in range(n_columns):
            out[row, 0, column] = 1.0
        for entry in range(starts[row], starts[row + 1]):
            word, copies = words[entry], np.ceil(values[entry])
            size = values[entry] / copies
            for order in range(n_orders - 1, 0, -1):
                if copies == 1:
                    for column in range(n_columns):
                        term = size * biases[word, column]
                        out[row, order, column] += term * out[row, order - 1, column]
                    continue
                for column in range(n_columns):
                    term = 1.0
                    for taken in range(1, int(min(order, copies)) + 1):
                        term *= (
                            size * biases[word, column] * (copies - taken + 1) / taken
                        )
                        out[row, order, column] += (
                            term * out[row, order - taken, column]
                        )


def fit_slices(
    candidates: np.ndarray, slices: list[Slice], n_spikes: int
) -> np.ndarray:
    """Solve LP₂: weight the candidates so that their projections match the slices.

    The variables are the candidates' masses, then for each slice a plan that carries
    its nodes to the candidates. The cost is a weighted sum of transport distances.
    """
    trust = np.array([view.reliability(n_spikes) for view in slices]) + 1e-300
    identity = sparse.eye_array(len(candidates))
    arrivals, departures, costs = [], [], [np.zeros(len(candidates))]
    for view, weight in zip(slices, trust / trust.max(), strict=True):
        n_nodes = len(view.nodes)
        arrivals.append(sparse.hstack([identity] * n_nodes))
        departures.append(np.repeat(np.eye(n_nodes), len(candidates), axis=1))
        distances = np.abs(view.nodes[:, None] - candidates @ view.direction)
        costs.append(weight * distances.ravel())
    matrix = sparse.block_array(
        [
            [sparse.vstack([-identity] * len(slices)), sparse.block_diag(arrivals)],
            [None, sparse.block_diag([sparse.coo_array(d) for d in departures])],
        ]
    )
    sides = np.concatenate(
        [np.zeros(len(candidates) * len(slices)), *(view.weights for view in slices)]
    )
    solution = solve_linear_program(np.concatenate(costs), matrix, sides)
    return solution[: len(candidates)]


class _Atoms(NamedTuple):
    points: np.ndarray
    sizes: np.ndarray

    def costs(self) -> np.ndarray:
        """Return about the cost of moving each two atoms together."""
        gaps = np.linalg.norm(self.points[:, None] - self.points, axis=2)
        return gaps / np.add.outer(1 / self.sizes, 1 / self.sizes)

    def merge(self, pairs: np.ndarray) -> "_Atoms":
        masses = merging_matrix(len(self.sizes), pairs).T * self.sizes
        sizes = masses.sum(axis=1)
        return _Atoms(masses @ self.points / sizes[:, None], sizes)
