"""The held-out judge, the agglomeration and the momentum that the families share."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from skmixture._core.agglomerate import agglomerate, merging_matrix
from skmixture._core.holdout import judge, ladder, shrunk_components
from skmixture._core.momentum import Momentum, extrapolate
from skmixture._core.threads import serial_map
from skmixture._data.corpus import corpus_in_memory
from skmixture._data.rows import row_hashes
from skmixture._data.validate import check_counts


def corpus_of(n_rows, n_columns, n_words, copies=1):
    rng = np.random.default_rng(0)
    X = check_counts(rng.multinomial(n_words, np.ones(n_columns) / n_columns, n_rows))
    return corpus_in_memory(X, np.full(n_rows, 1.0 * copies), None, rng, serial_map)


def folds_of(corpus):
    folds = []

    def contest(training, held):
        folds.append((training, held))
        return np.zeros((2, len(held.weights)))

    judge(corpus, [1, 2], contest, np.random.default_rng(0))
    return folds


def test_no_copy_of_a_held_out_row_is_trained_on():
    folds = folds_of(corpus_of(200, 500, 10, copies=3))
    assert sum(held.weights.sum() for _, held in folds) == 200
    for training, held in folds:
        kept = training.sample(200, 10**6, np.random.default_rng(0))
        assert len(kept.weights) == 160
        assert not np.isin(row_hashes(held.counts), row_hashes(kept.counts)).any()


def test_copies_made_by_chance_are_dealt_to_all_folds():
    for training, held in folds_of(corpus_of(5000, 2, 3)):
        assert (training.n_documents, held.weights.sum()) == (4000, 1000)
        assert len(held.weights) == 4


@pytest.mark.parametrize(("gain", "expected"), [(0.03, 2), (0.12, 3)])
def test_the_simplest_within_a_standard_error_wins(gain, expected):
    # 400 differences of spread 1 have a standard error of 0.05.
    def contest(training, held):
        signs = (-1.0) ** np.arange(len(held.weights))
        return np.array([0 * signs - 1, 0 * signs, signs + gain])

    rng = np.random.default_rng(0)
    assert judge(corpus_of(400, 500, 10), [1, 2, 3], contest, rng) == expected


def test_the_ladder_has_both_ends_and_every_small_number():
    assert ladder(3, 21) == [3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 21]


def test_splitting_a_component_evenly_changes_no_probability():
    counts = np.random.default_rng(0).poisson(1, (30, 2)).astype(float)
    split = shrunk_components(counts[:, [0, 1, 1]] * [1, 0.3, 0.7])
    assert_allclose(split, shrunk_components(counts)[:, [0, 1, 1]])


class Groups(NamedTuple):
    members: np.ndarray
    sizes: np.ndarray


def test_agglomeration_under_wards_cost_is_scipys():
    points = np.random.default_rng(0).normal(size=(40, 3))

    def costs(groups):
        means = groups.members.T @ points / groups.sizes[:, None]
        squares = ((means[:, None] - means) ** 2).sum(axis=2)
        return squares / np.add.outer(1 / groups.sizes, 1 / groups.sizes)

    def merge(groups, pairs):
        members = groups.members @ merging_matrix(len(groups.sizes), pairs)
        return Groups(members, members.sum(axis=0))

    found = agglomerate(Groups(np.eye(40), np.ones(40)), 6, costs, merge)
    expected = fcluster(linkage(points, "ward"), 6, "maxclust")
    assert adjusted_rand_score(expected, found.members.argmax(axis=1)) == 1


def test_momentum_beats_a_slow_fixed_point():
    target, momentum = np.array([1.0, 5.0]), Momentum(1e-12, window=2)
    ahead = previous = np.array([3.0, 3.0])
    while not momentum.stalled:
        latest = ahead + [0.5, 0.001] * (target - ahead)
        coefficient = momentum.step(-((ahead - target) ** 2).sum())
        ahead, previous = extrapolate(latest, previous, coefficient), latest
    assert_allclose(latest, target, atol=1e-3)
    assert len(momentum.objectives) < 1000  # plain steps would need 7,600


def test_a_hub_does_not_slow_the_agglomeration():
    rounds = []

    def costs(groups):
        ranks = np.arange(len(groups.sizes), dtype=float)
        return np.add.outer(ranks, ranks)  # all prefer the first few

    def merge(groups, pairs):
        rounds.append(len(pairs))
        return Groups(None, groups.sizes[len(pairs) :])

    assert (
        len(agglomerate(Groups(None, np.ones(200)), 50, costs, merge, 0.3).sizes) == 50
    )
    assert len(rounds) < 15
