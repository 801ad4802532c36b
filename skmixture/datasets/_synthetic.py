"""Generators of counts that come with their true mixing measure."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skmixture._data.draw import check_lengths, draw_documents, draw_from_atoms
from skmixture._data.validate import check_number, check_option, make_generator
from skmixture._mixing.measure import MixingMeasure

Dataset = tuple[sparse.csr_matrix, MixingMeasure]


def make_topics(
    n_components: int = 3, n_features: int = 300, *, random_state: Any = 0
) -> np.ndarray:
    """Make topics that each follow Zipf's law, with the words in a random order.

    Parameters
    ----------
    n_components : int, default=3
        The number of topics.
    n_features : int, default=300
        The size of the vocabulary.
    random_state : int, RandomState, Generator or None, default=0
        The source of randomness.

    Returns
    -------
    ndarray of shape (n_components, n_features)
        Rows are distributions.

    Examples
    --------
    >>> from skmixture.datasets import make_topics
    >>> make_topics(2, 100).sum(axis=1)
    array([1., 1.])
    """
    check_number(n_components, "n_components", 1, whole=True)
    check_number(n_features, "n_features", 1, whole=True)
    zipf = np.tile(1 / np.arange(1, n_features + 1), (n_components, 1))
    return make_generator(random_state).permuted(zipf / zipf[0].sum(), axis=1)


def make_documents(
    measure: MixingMeasure,
    n_samples: int = 1000,
    n_words: ArrayLike = 20,
    *,
    random_state: Any = 0,
) -> sparse.csr_matrix:
    """Draw documents from any mixing measure.

    Parameters
    ----------
    measure : MixingMeasure
        Each document picks one atom, and draws all of its words from it.
    n_samples : int, default=1000
        The number of documents.
    n_words : int or array-like of shape (n_samples,), default=20
        Their lengths.
    random_state : int, RandomState, Generator or None, default=0
        The source of randomness.

    Returns
    -------
    sparse matrix of shape (n_samples, n_features)
        Counts, in CSR format.

    Examples
    --------
    >>> from skmixture import MixingMeasure
    >>> from skmixture.datasets import make_documents
    >>> make_documents(MixingMeasure([[0.0, 1.0]]), 2, n_words=5).toarray()
    array([[0, 5],
           [0, 5]])
    """
    rng = make_generator(random_state)
    sizes, sources = draw_from_atoms(measure, check_lengths(n_samples, n_words), rng)
    return draw_documents(sizes, sources, measure.n_words, rng)


def _ring(size: int, k: int, rng: np.random.Generator) -> np.ndarray:
    angles = 2 * np.pi * (np.arange(size)[:, None] / size + np.arange(k) / k)
    return (1 + 0.9 * np.cos(angles)) / k


def _curve(size: int, k: int, rng: np.random.Generator) -> np.ndarray:
    along = (np.arange(size)[:, None] + 0.5) / size
    bumps = np.exp(-2 * (along * (k - 1) - np.arange(k)) ** 2)
    return bumps / bumps.sum(axis=1, keepdims=True)


def _blobs(size: int, k: int, rng: np.random.Generator) -> np.ndarray:
    centres = np.vstack(
        [0.7 * np.eye(k) + 0.3 * rng.dirichlet(np.ones(k), k), np.ones(k) / k]
    )
    draws = rng.gamma(200 * centres[np.arange(size) % (k + 1)])
    return draws / draws.sum(axis=1, keepdims=True)


def make_mixture(
    n_samples: int = 1000,
    n_features: int = 300,
    n_components: int = 3,
    *,
    shape: str = "dirichlet",
    concentration: float = 0.3,
    n_words: ArrayLike = 20,
    n_atoms: int = 2000,
    random_state: Any = 0,
) -> Dataset:
    """Make documents whose topic proportions follow a chosen shape.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of documents.
    n_features : int, default=300
        The size of the vocabulary.
    n_components : int, default=3
        The number of topics, from `make_topics`.
    shape : {"dirichlet", "ring", "curve", "blobs"}, default="dirichlet"
        What LDA assumes; a circle around the centre; a path that visits each topic
        in turn; or a tight cluster near each topic and one at the centre.
    concentration : float, default=0.3
        The parameter of the Dirichlet, for each topic.
    n_words : int or array-like of shape (n_samples,), default=20
        The lengths of the documents.
    n_atoms : int, default=2000
        The number of points that make up the shape.
    random_state : int, RandomState, Generator or None, default=0
        The source of randomness.

    Returns
    -------
    X : sparse matrix of shape (n_samples, n_features)
        Counts, in CSR format.
    truth : MixingMeasure
        Its `components` are the topics, and its `coordinates` the shape.

    Examples
    --------
    >>> from skmixture.datasets import make_mixture
    >>> X, truth = make_mixture(500, shape="ring")
    >>> X.shape, truth
    ((500, 300), <MixingMeasure: 2000 atoms over 300 words>)
    """
    shapes = {"ring": _ring, "curve": _curve, "blobs": _blobs}
    check_option(shape, "shape", ["dirichlet", *shapes])
    check_number(n_components, "n_components", 2, whole=True)
    check_number(n_atoms, "n_atoms", 1, whole=True)
    check_number(concentration, "concentration", 0, closed="right")
    rng = make_generator(random_state)
    topics = make_topics(n_components, n_features, random_state=rng)
    if shape == "dirichlet":
        proportions = rng.dirichlet(np.full(n_components, concentration), n_atoms)
    else:
        proportions = shapes[shape](n_atoms, n_components, rng)
    truth = MixingMeasure(proportions, components=topics)
    return make_documents(truth, n_samples, n_words, random_state=rng), truth


def make_spikes(
    n_samples: int = 1000,
    n_features: int = 100,
    n_components: int = 3,
    *,
    collinear: bool = False,
    n_words: ArrayLike = 5,
    random_state: Any = 0,
) -> Dataset:
    """Make documents that each come from one of a few equally likely topics.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of documents.
    n_features : int, default=100
        The size of the vocabulary.
    n_components : int, default=3
        The number of spikes.
    collinear : bool, default=False
        Whether to space the spikes evenly on a line, where pairs of words alone
        cannot tell them apart.
    n_words : int or array-like of shape (n_samples,), default=5
        The lengths of the documents.
    random_state : int, RandomState, Generator or None, default=0
        The source of randomness.

    Returns
    -------
    X : sparse matrix of shape (n_samples, n_features)
        Counts, in CSR format.
    truth : MixingMeasure
        The spikes.

    Examples
    --------
    >>> from skmixture.datasets import make_spikes
    >>> make_spikes(n_components=4)[1]
    <MixingMeasure: 4 atoms over 100 words>
    """
    rng = make_generator(random_state)
    spikes = make_topics(n_components, n_features, random_state=rng)
    if collinear:
        spikes = np.linspace(spikes[0], spikes[-1], n_components)
    truth = MixingMeasure(spikes)
    return make_documents(truth, n_samples, n_words, random_state=rng), truth


def make_blocks(
    n_samples: int = 300,
    n_components: int = 3,
    *,
    block_size: int = 10,
    n_words: ArrayLike = 30,
    random_state: Any = 0,
) -> Dataset:
    """Make the easiest corpus: each document uses one block of words, evenly.

    Parameters
    ----------
    n_samples : int, default=300
        The number of documents.
    n_components : int, default=3
        The number of blocks.
    block_size : int, default=10
        The words in each block; no two blocks share any.
    n_words : int or array-like of shape (n_samples,), default=30
        The lengths of the documents.
    random_state : int, RandomState, Generator or None, default=0
        The source of randomness.

    Returns
    -------
    X : sparse matrix of shape (n_samples, n_components * block_size)
        Counts, in CSR format.
    truth : MixingMeasure
        One atom for each block.

    Examples
    --------
    >>> from skmixture.datasets import make_blocks
    >>> make_blocks()[0].shape
    (300, 30)
    """
    check_number(n_components, "n_components", 1, whole=True)
    check_number(block_size, "block_size", 1, whole=True)
    truth = MixingMeasure(np.eye(n_components).repeat(block_size, axis=1) / block_size)
    return make_documents(truth, n_samples, n_words, random_state=random_state), truth


def make_coins(
    n_samples: int = 1000,
    biases: ArrayLike = (0.2, 0.7),
    weights: ArrayLike | None = None,
    *,
    n_flips: ArrayLike = 10,
    random_state: Any = 0,
) -> tuple[np.ndarray, MixingMeasure]:
    """Flip coins whose biases are drawn from a list.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of coins.
    biases : array-like of shape (n_atoms,), default=(0.2, 0.7)
        The chances of heads that a coin may have.
    weights : array-like of shape (n_atoms,), default=None
        How likely each bias is; equally by default.
    n_flips : int or array-like of shape (n_samples,), default=10
        How often each coin is flipped.
    random_state : int, RandomState, Generator or None, default=0
        The source of randomness.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        Heads and tails.
    truth : MixingMeasure
        Its atoms are (bias, 1 - bias).

    Examples
    --------
    >>> from skmixture.datasets import make_coins
    >>> make_coins(2, biases=[1.0], n_flips=4)[0]
    array([[4, 0],
           [4, 0]])
    """
    biases = np.asarray(biases, float)
    truth = MixingMeasure(np.column_stack([biases, 1 - biases]), weights)
    rng = make_generator(random_state)
    flips = check_lengths(n_samples, n_flips, "n_flips")
    heads = rng.binomial(flips, rng.choice(biases, n_samples, p=truth.weights))
    return np.column_stack([heads, flips - heads]), truth
