"""The spike model's functions, against NumPy twins and closed forms."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import comb, entr, logsumexp, softmax

from skmixture._clusters.affine import reduce_rank
from skmixture._clusters.counts import (
    PRIOR_DOCUMENTS,
    Smoothing,
    Spikes,
    best_pseudocount,
)
from skmixture._clusters.kernel import assign
from skmixture._clusters.lp import Slice, fit_slices, moment_estimates
from skmixture._clusters.merge import closest_pairs, merger_gains, merging_costs
from skmixture._core.threads import threads
from skmixture._data.passes import Block, Lanes
from skmixture._data.validate import check_counts


def as_blocks(X, weights):
    block = Block(check_counts(X), weights)
    return Lanes([block], lambda function, items: [function(item) for item in items])


def twin_pass(X, weights, table, sizes, smoothing, leave_out):
    joint = np.empty((len(X), len(sizes)))
    for row, x in enumerate(X):
        room = (table[x > 0] / x[x > 0, None]).min(axis=0)
        own = leave_out * np.minimum(weights[row] / max(int(weights[row]), 1), room)
        left = table - np.outer(x, own) + smoothing.counts
        prior = np.maximum(sizes - own, 0) + PRIOR_DOCUMENTS
        joint[row] = (smoothing.word_weights * x) @ np.log(
            left / (smoothing.word_weights @ left)
        )
        joint[row] += np.log(prior / (sizes + PRIOR_DOCUMENTS).sum())
    return softmax(joint, axis=1), weights @ logsumexp(joint, axis=1)


@pytest.mark.parametrize("leave_out", [True, False])
@pytest.mark.parametrize("n_spikes", [2, 16, 37])
@pytest.mark.parametrize("kind", ["binary", "counts", "fractions"])
def test_pass_matches_its_twin(kind, n_spikes, leave_out):
    rng = np.random.default_rng(n_spikes)
    X = rng.poisson(0.4, (80, 25)).astype(float)
    X[:, 0] += 1
    word_size = 0.3 if kind == "fractions" else 1.0
    X = {"binary": np.sign(X), "counts": X, "fractions": X * rng.random(X.shape)}[kind]
    weights = rng.choice([0.4, 1, 1.7, 3], len(X))
    start = rng.dirichlet(np.full(n_spikes, 0.3), len(X)) * weights[:, None]
    table, sizes = X.T @ start / word_size, start.sum(axis=0)
    word_weights = rng.uniform(0.2, 1.5, 25).astype(np.float32)
    smoothing = Smoothing(rng.uniform(0.1, 1, n_spikes), 25, word_weights, 0.05)

    found = assign(
        as_blocks(X, weights),
        Spikes.from_table(table, sizes),
        smoothing,
        word_size,
        np.array([[0, 1]]),
        leave_out=leave_out,
    )
    worth = X / word_size
    worth /= 1 + 0.05 * np.maximum(worth.sum(axis=1, keepdims=True) - 1, 0)
    parts, log_likelihood = twin_pass(
        worth, weights, table, sizes, smoothing, leave_out
    )
    expected = worth.T @ (parts * weights[:, None])
    assert_allclose(found.spikes.table, expected, rtol=5e-3, atol=5e-3)
    assert_allclose(found.spikes.lengths, expected.sum(axis=0), rtol=5e-3, atol=0.02)
    assert_allclose(found.spikes.sizes, weights @ parts, rtol=5e-3, atol=5e-3)
    assert_allclose(found.support, weights @ parts**2, rtol=5e-3, atol=5e-3)
    assert found.log_likelihood == pytest.approx(log_likelihood, rel=1e-4)
    lost = entr(parts[:, :2]).sum(axis=1) - entr(parts[:, :2].sum(axis=1))
    assert found.overlaps[0] == pytest.approx(weights @ lost, abs=0.15)


def test_plain_em_never_lowers_the_likelihood():
    rng = np.random.default_rng(0)
    X = rng.multinomial(6, rng.dirichlet(np.ones(12), 3)[rng.integers(3, size=3000)])
    blocks = as_blocks(X, np.ones(len(X)))
    spikes = Spikes.from_table(rng.uniform(300, 700, (12, 3)), np.full(3, 1000.0))
    history = []
    for _ in range(25):
        found = assign(blocks, spikes, Smoothing(1e-3, 12), 1.0, leave_out=False)
        spikes = found.spikes
        history.append(found.log_likelihood)
    assert np.diff(history).min() > -0.02  # float32's error
    assert history[-1] > history[0] + 100


def test_merger_gain_is_the_change_in_leave_one_out_likelihood():
    table = np.random.default_rng(0).poisson(1.5, (30, 2)).astype(float)

    def score(counts, size):
        words = np.repeat(np.arange(30), counts.astype(int))
        chances = (counts[words] - 1 + 0.2) / (counts.sum() - 1 + 30 * 0.2)
        return np.log(chances).sum() + size * np.log(size - 1 + PRIOR_DOCUMENTS)

    expected = (
        score(table.sum(axis=1), 12) - score(table[:, 0], 5) - score(table[:, 1], 7)
    )
    spikes = Spikes.from_table(table, np.array([5.0, 7.0]))
    gains = merger_gains(spikes, np.array([[0, 1]]), Smoothing(0.2, 30))
    assert gains == pytest.approx([expected])


def test_work_on_ranges_of_words_matches_numpy():
    rng = np.random.default_rng(0)
    X, labels = rng.poisson(0.05, (300, 14_000)), rng.permutation(300) % 40
    weights, by_word = rng.integers(1, 4, 300).astype(float), rng.random(14_000)
    table = X.T @ (np.eye(40)[labels] * weights[:, None])
    with threads(2) as thread_map:
        spikes = Spikes.from_labels(
            Block(check_counts(X), weights), labels, 1, thread_map
        )
        assert len(spikes.by_words(id)) > 2
        moments, costs = spikes.moments(by_word), merging_costs(spikes)
        joined = spikes.keep(np.arange(40) != 5, np.array([[2, 38], [7, 39]]))
    assert_allclose(moments, [table.sum(axis=0), by_word @ (table * (table - 1))])
    roots, inverses = np.sqrt(table / table.sum(axis=0)), 1 / spikes.sizes
    expected = (1 - roots.T @ roots) / np.sqrt(np.add.outer(inverses, inverses))
    assert_allclose(
        costs[np.triu_indices(40, 1)], expected[np.triu_indices(40, 1)], rtol=1e-4
    )
    table[:, [2, 7]] += table[:, [38, 39]]
    assert_allclose(joined.table, np.delete(table, [5, 38, 39], axis=1))
    assert_allclose(joined.lengths, joined.table.sum(axis=0))


def test_twins_are_paired_and_joined_in_the_earlier_slot():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(50, 0.2), 3)[[0, 1, 2, 1, 0, 2]]
    table = rng.multinomial(2000, topics).T.astype(float)
    spikes = Spikes.from_table(table, np.full(6, 100.0))
    pairs = closest_pairs(spikes)
    assert sorted(pairs.tolist()) == [[0, 4], [1, 3], [2, 5]]
    joined = spikes.keep(np.ones(6, bool), pairs)
    assert joined.slots.tolist() == [0, 1, 2]
    assert_allclose(joined.table, table[:, :3] + table[:, [4, 3, 5]])


@pytest.mark.parametrize("concentration", [0.02, 0.2, 2.0])
def test_pseudocount_recovers_the_dirichlet_of_the_topics(concentration):
    rng = np.random.default_rng(0)
    table = rng.multinomial(1500, rng.dirichlet(np.full(1000, concentration), 20)).T
    found = best_pseudocount(Spikes.from_table(table, np.ones(20)), 1000)
    assert found == pytest.approx(concentration, rel=0.25)


def test_reducing_the_rank_puts_spikes_on_a_line_and_nearer_the_truth():
    rng = np.random.default_rng(0)
    along = np.linspace(0, 1, 5)[:, None]
    truth = np.hstack([along, 1 - along]) @ rng.dirichlet(np.ones(60), 2)
    table = rng.multinomial(50_000, truth).T
    flat = reduce_rank(table, 1)
    assert_allclose(flat.sum(axis=0), 50_000)
    sizes = np.linalg.svd(flat, compute_uv=False)
    assert sizes[2] < 1e-3 * sizes[1]
    errors = [np.abs(each.T / 50_000 - truth).sum() for each in (flat, table)]
    assert errors[0] < 0.8 * errors[1]


def test_moment_estimates_average_over_draws_without_replacement():
    biases = np.random.default_rng(0).random((4, 3))
    X = np.array([[1, 1, 1, 1], [3, 0, 2, 1], [0, 5, 0, 0], [1, 0, 0, 1]])
    estimates = moment_estimates(check_counts(X), biases, 3)
    for x, estimate in zip(X, estimates, strict=True):
        for order in range(4):
            draws = combinations(np.repeat(np.arange(4), x), order)
            total = sum(biases[list(draw)].prod(axis=0) for draw in draws)
            assert_allclose(estimate[order], total / max(comb(x.sum(), order), 1))


def test_moments_of_an_endless_document_are_those_of_its_frequencies():
    biases, shares = np.array([[0.1], [0.5], [0.8]]), np.array([0.2, 0.3, 0.5])
    estimates = moment_estimates(sparse.csr_array(shares[None] * 1e12), biases, 9)
    assert_allclose(estimates[0, :, 0], (shares @ biases) ** np.arange(10))


def test_lp2_picks_the_true_spikes_out_of_the_candidates():
    rng = np.random.default_rng(0)
    candidates, weights = rng.normal(size=(20, 2)), np.array([0.2, 0.3, 0.5])
    directions = [np.array([np.cos(a), np.sin(a)]) for a in np.arange(5)]
    truth = candidates[:3]
    slices = [Slice(t, truth @ t, weights, truth) for t in directions]
    assert_allclose(
        fit_slices(candidates, slices, 3), np.pad(weights, (0, 17)), atol=1e-7
    )
