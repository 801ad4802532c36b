"""Sharpening a measure in few dimensions: exact atoms move up the likelihood.

A Dirichlet is round, and stays inside the simplex of the topics. Atoms can follow a
thin curve, and leave the simplex. EM sharpens thin shapes long before it breaks them
into spikes, so it is stopped early.
"""

import numpy as np
from scipy import sparse

from skmixture._core.kmeans import cluster
from skmixture._core.simd import padded, padded_zeros
from skmixture._data.passes import Block, Blocks
from skmixture._data.products import add_to_words, project

_WORD_GROUPS = 512
_MAX_STEPS, _MOMENTUM, _WEIGHT_RATE = 60, 0.7, 0.8
_LONGEST_MOVE = 0.1
_FLOOR = 0.04  # of a word's mean probability, where an atom would make it negative
_CHUNK = 2**16
_LEAST_GAIN = 3.0  # nats over a sample of 20-word documents, in three steps


def group_words(
    sample: Block, word_topic: np.ndarray, rng: np.random.Generator
) -> tuple[Block, np.ndarray]:
    """Pool words that the topics share alike, since they carry the same evidence."""
    if len(word_topic) <= _WORD_GROUPS:
        return sample, word_topic
    sizes = word_topic.sum(axis=1)
    groups = cluster(
        np.sqrt(word_topic / sizes[:, None]), sizes, _WORD_GROUPS, 0.02, rng, 0
    )
    _, groups = np.unique(groups, return_inverse=True)
    places = (groups.astype(np.int32), np.arange(len(groups) + 1, dtype=np.int32))
    pooling = sparse.csr_array((np.ones(len(groups)), *places))
    return Block(sample.counts @ pooling, sample.weights), pooling.T @ word_topic


def _expected_counts(
    block: Block, table: np.ndarray, log_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the expected words and documents of each atom, and the likelihood."""
    if (
        _expected_counts not in block.memory
    ):  # short enough for their posteriors to stay in cache
        step = _CHUNK // len(log_weights)
        runs = [slice(at, at + step) for at in range(0, len(block.weights), step)]
        block.memory[_expected_counts] = [
            (block.counts[run], block.weights[run]) for run in runs
        ]
    words = padded_zeros(len(table), len(log_weights), np.float32)
    documents, objective = np.zeros(len(log_weights)), 0.0
    for counts, weights in block.memory[_expected_counts]:
        joint = project(counts, table)
        joint += log_weights
        peaks = joint.max(axis=1, keepdims=True)
        joint -= peaks
        np.exp(np.maximum(joint, -30, out=joint), out=joint)
        sums = joint @ np.ones_like(log_weights)
        joint *= (weights / sums).astype(np.float32)[:, None]
        add_to_words(counts, joint, words)
        documents += np.ones_like(sums) @ joint
        objective += weights @ (peaks[:, 0] + np.log(sums))
    return words, documents, objective


def move_atoms(
    blocks: Blocks, word_topic: np.ndarray, atoms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take EM steps on the places and weights of atoms, with Newton's M-step.

    Atoms are affine coordinates, and may leave the simplex of the topics.
    """
    n_atoms, k = atoms.shape
    floors = _FLOOR * word_topic.mean(axis=1, keepdims=True)
    slopes = word_topic[:, :-1] - word_topic[:, -1:]
    products = (slopes[:, :, None] * slopes[:, None, :]).reshape(len(slopes), -1)
    velocity, history = np.zeros_like(atoms), []
    log_weights = padded(np.zeros(n_atoms), np.float32) - np.float32(1e30)
    for _ in range(_MAX_STEPS):
        probabilities = np.maximum(word_topic @ atoms.T, floors)
        totals = probabilities.sum(axis=0)
        log_weights[:n_atoms] = np.log(weights)
        table = padded(np.log(probabilities / totals), np.float32)
        words, documents, objective = blocks.total(_expected_counts, table, log_weights)
        history.append(objective)
        # Longer documents resolve more detail, so fitting their noise gains more.
        least_gain = _LEAST_GAIN * min(words.sum() / documents.sum() / 20, 2.5) ** 3
        if len(history) > 3 and max(history[-3:]) < history[-4] + least_gain:
            break
        if len(history) > 1 and objective < history[-2]:
            velocity[:] = 0  # momentum overshot
        ratios, sizes = (
            words[:, :n_atoms] / probabilities,
            words[:, :n_atoms].sum(axis=0),
        )
        gradient = ((ratios - sizes / totals) * (probabilities > floors)).T @ slopes
        # A little expected information keeps steps short where few words were seen.
        curvature = ((ratios + 0.05 * sizes) / probabilities).T @ products
        curvature = curvature.reshape(n_atoms, k - 1, k - 1) + 1e-6 * np.eye(k - 1)
        step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        velocity = _MOMENTUM * velocity + np.column_stack([step, -step.sum(axis=1)])
        velocity /= np.maximum(
            np.abs(velocity).max(axis=1, keepdims=True) / _LONGEST_MOVE, 1
        )
        atoms = atoms + velocity
        found = documents[:n_atoms] / documents.sum()
        weights = np.maximum(weights * (found / weights) ** _WEIGHT_RATE, 1e-12)
        weights /= weights.sum()
    return atoms, weights
