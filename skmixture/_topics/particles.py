"""Deconvolution in a few dimensions: atoms move up the exact likelihood.

Atoms start as the documents' own estimates, which sampling noise has blurred, and
EM draws them together onto the mixture. It sharpens thin shapes long before it
breaks them into spikes, so it is stopped early.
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
_NEIGHBOURS, _SPLIT_REACH = 4, 0.35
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


def _claim_words(
    block: Block, table: np.ndarray, log_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the words and the documents that each atom claims, and the likelihood."""
    if "runs" not in block.memory:  # short enough for their posteriors to stay in cache
        step = _CHUNK // len(log_weights)
        runs = [slice(at, at + step) for at in range(0, len(block.weights), step)]
        block.memory["runs"] = [(block.counts[run], block.weights[run]) for run in runs]
    words = padded_zeros(len(table), len(log_weights), np.float32)
    documents, objective = np.zeros(len(log_weights)), 0.0
    for counts, weights in block.memory["runs"]:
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
        chances = np.maximum(word_topic @ atoms.T, floors)
        totals = chances.sum(axis=0)
        log_weights[:n_atoms] = np.log(weights)
        table = padded(np.log(chances / totals), np.float32)
        words, documents, objective = blocks.total(_claim_words, table, log_weights)
        history.append(objective)
        # Longer documents resolve more detail, so fitting their noise gains more.
        least_gain = _LEAST_GAIN * min(words.sum() / documents.sum() / 20, 2.5) ** 3
        if len(history) > 3 and max(history[-3:]) < history[-4] + least_gain:
            break
        if len(history) > 1 and objective < history[-2]:
            velocity[:] = 0  # momentum overshot
        ratios, sizes = words[:, :n_atoms] / chances, words[:, :n_atoms].sum(axis=0)
        gradient = ((ratios - sizes / totals) * (chances > floors)).T @ slopes
        # A little expected information keeps steps short where few words were seen.
        curvature = ((ratios + 0.05 * sizes) / chances).T @ products
        curvature = curvature.reshape(n_atoms, k - 1, k - 1) + 1e-6 * np.eye(k - 1)
        step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        velocity = _MOMENTUM * velocity + np.column_stack([step, -step.sum(axis=1)])
        velocity /= np.maximum(
            np.abs(velocity).max(axis=1, keepdims=True) / _LONGEST_MOVE, 1
        )
        atoms = atoms + velocity
        shares = documents[:n_atoms] / documents.sum()
        weights = np.maximum(weights * (shares / weights) ** _WEIGHT_RATE, 1e-12)
        weights /= weights.sum()
    return atoms, weights


def split_atoms(
    atoms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split each atom toward its neighbours, filling in curves and volumes alike."""
    gaps = np.linalg.norm(atoms[:, None] - atoms, axis=2)
    neighbours = np.argsort(gaps, axis=1, kind="stable")[:, 1 : _NEIGHBOURS + 1]
    # An atom that stands alone is a spike, and stays one.
    usual = np.median(np.take_along_axis(gaps, neighbours, axis=1))
    near = np.take_along_axis(gaps, neighbours, axis=1) <= 3 * usual
    offsets = (atoms[neighbours] - atoms[:, None]) * near[:, :, None]
    children = atoms[:, None] + _SPLIT_REACH * (
        offsets - offsets.mean(axis=1, keepdims=True)
    )
    return children.reshape(-1, atoms.shape[1]), np.repeat(
        weights / _NEIGHBOURS, _NEIGHBOURS
    )
