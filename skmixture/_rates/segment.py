"""Documents whose distributions lie on a line segment of the simplex.

Call a word heads if it grows more likely towards one end. The count of heads in a
document is then exactly binomial, and the L1 distance between two points of the
line is twice the difference of their biases: the coin problem, with no stretch.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmixture._basis.subspace import find_subspace
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block
from skmixture._data.rows import keep_columns, used_columns
from skmixture._rates.prior import Prior
from skmixture._rates.tallies import RIGHT_ANGLE, Tallies, tally, to_angle, to_bias

# How many of the fitted documents a density may expect beyond each end.
_BEYOND = 0.01
_PSEUDO_COUNT = 0.3
_PLACES_AT_ONCE = 32


class Line(NamedTuple):
    """The distributions ``mean + (bias - mean_bias) * direction``, over seen words."""

    mean: np.ndarray
    direction: np.ndarray

    @property
    def is_heads(self) -> np.ndarray:
        return self.direction > 0

    def at(self, biases: np.ndarray) -> np.ndarray:
        steps = biases - self.mean[self.is_heads].sum()
        return self.mean + steps[:, None] * self.direction


def find_line(corpus: Corpus, epsilon: float, rng: np.random.Generator) -> Line:
    """Find the direction within the simplex that the matrix of pairs spans.

    It is zero, and every word is tails, if sampling error alone could explain it.
    """
    subspace = find_subspace(corpus, 3, epsilon, rng)
    if len(subspace.values) < 2 or subspace.values[1] < subspace.noise:
        return Line(corpus.frequencies, np.zeros(len(corpus.vocabulary)))
    if len(subspace.values) > 2 and subspace.values[2] > 3 * subspace.noise:
        warnings.warn(
            "These rows vary in more than one direction, so a place on a segment "
            "cannot give back their distributions. For that, as for star ratings, use "
            "SnapshotMixtureEstimator and its inverse_transform.",
            stacklevel=4,
        )
    first, second = subspace.vectors.T[:2] * np.sqrt(subspace.copies)
    direction = second * first.sum() - first * second.sum()
    # The first word that changes much is heads, as with two columns.
    sizes = np.abs(direction)
    direction *= np.sign(direction[np.argmax(sizes > sizes.max() / 4)])
    return Line(corpus.frequencies, 2 * direction / np.abs(direction).sum())


def flip_words(corpus: Corpus, line: Line) -> Tallies:
    """Count each document's heads and tails, in words of the mean size."""
    sides = np.column_stack([line.is_heads, ~line.is_heads]) / corpus.word_size
    (parts,) = corpus.blocks.total(_flips, sides)
    return tally(*np.vstack(parts).T)


def _flips(block: Block, sides: np.ndarray) -> tuple[list]:
    return ([np.column_stack([block.counts @ sides, block.weights])],)


def end_biases(corpus: Corpus, line: Line, prior: Prior) -> np.ndarray:
    """Return the highest and lowest bias of the prior that stay in the simplex.

    A point may leave the simplex by as much as the error of the mean.
    """
    after, tail = np.cumsum(prior.masses), _BEYOND / corpus.n_documents
    inner = prior.is_atom | ((after > tail) & (after - prior.masses < 1 - tail))
    ends = to_bias(np.array([prior.right[inner].max(), prior.left[inner].min()]))
    slack = np.sqrt(line.mean * corpus.word_size / corpus.word_counts.sum()).sum() / 2
    inside = np.full(2, np.clip(line.mean[line.is_heads].sum(), ends[1], ends[0]))
    outside = ends
    for _ in range(30):
        fits = np.minimum(line.at(ends), 0).sum(axis=1) >= -slack
        inside, outside = np.where(fits, ends, inside), np.where(fits, outside, ends)
        ends = (inside + outside) / 2
    return inside


def place_on_segment(ends: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Rescale angles, so that the biases `ends` become 1 and 0."""
    if ends[0] <= ends[1]:  # a single point
        return np.full(len(angles), RIGHT_ANGLE / 2)
    biases = to_bias(np.clip(angles, 0, RIGHT_ANGLE))
    return to_angle(np.clip((biases - ends[1]) / (ends[0] - ends[1]), 0, 1))


def end_distributions(
    corpus: Corpus, line: Line, ends: np.ndarray, n_features: int
) -> np.ndarray:
    """Return both ends as strictly positive distributions over all columns."""
    counts = np.maximum(line.at(ends), 0) * corpus.length
    # Words that were never seen share what one word is given.
    n_unseen = max(1, n_features - len(corpus.vocabulary))
    components = np.full((2, n_features), _PSEUDO_COUNT / n_unseen)
    components[:, corpus.vocabulary] = counts + _PSEUDO_COUNT
    return components / components.sum(axis=1, keepdims=True)


def log_likelihood_along(
    counts: sparse.csr_array, components: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Return each document's log-likelihood at each place on the segment."""
    words = used_columns(counts)
    counts, (heads, tails) = keep_columns(counts, words), components[:, words, None]
    runs = np.split(places, range(_PLACES_AT_ONCE, len(places), _PLACES_AT_ONCE))
    return np.hstack([counts @ np.log(heads * run + tails * (1 - run)) for run in runs])
