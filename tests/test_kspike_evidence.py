"""The marginal likelihood of a partition, and the draws that estimate its bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import dirichlet_multinomial, multinomial

from skmixture._clusters import evidence
from skmixture._clusters.counts import Smoothing, Spikes
from skmixture._clusters.kernel import NO_PAIRS, assign, draw_labels
from skmixture._core.threads import threads
from skmixture._data.passes import Block, Lanes


def plain_log_factor(table, sizes, concentration, power):
    shares = table.sum(axis=1) / table.sum()
    result = 0.0
    for word in table.T[table.any(axis=0)]:
        n = word.sum()
        result += dirichlet_multinomial.logpmf(
            word, concentration * n**power * shares, n
        )
        result -= multinomial.logpmf(word, n, shares)
    seats = np.concatenate([[concentration, *range(1, size)] for size in sizes])
    return result + np.log(seats / (concentration + np.arange(sizes.sum()))).sum()


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_bayes_factor_and_its_gains_match_scipy(monkeypatch, power):
    monkeypatch.setattr(evidence, "_CONCENTRATIONS", np.array([2.5]))
    monkeypatch.setattr(evidence, "_POWERS", (power,))
    table, sizes = (
        np.random.default_rng(0).poisson(0.6, (4, 40)),
        np.array([5, 9, 4, 7]),
    )
    partition = evidence.Partition(sparse.csr_array(table * 1.0), sizes * 1.0)
    factor, gains = evidence.weigh(partition, np.array([[0, 2]]))
    assert factor == pytest.approx(plain_log_factor(table, sizes, 2.5, power))
    join = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    joined = plain_log_factor(join @ table, join @ sizes, 2.5, power)
    assert_allclose(gains, [joined - factor])


def test_one_cluster_has_no_evidence_against_itself():
    table = sparse.csr_array([[3.0, 1, 0, 8]])
    factor, _ = evidence.weigh(evidence.Partition(table, np.array([9.0])), NO_PAIRS)
    assert factor == pytest.approx(0, abs=0.05)


def test_labels_are_drawn_by_the_shares_of_a_pass():
    rng = np.random.default_rng(0)
    spikes = Spikes.from_table(rng.uniform(2, 9, (4, 3)), np.array([5.0, 9, 7]))
    counts = sparse.csr_array(np.tile([1.0, 0, 2, 1], (1000, 1)))
    rows, smoothing = Block(counts, np.ones(1000)), Smoothing(0.1, 4)
    with threads(1) as thread_map:
        found = assign(Lanes.split(rows, thread_map), spikes, smoothing, 1.0)
    quantiles = (np.arange(1000) + 0.5) / 1000
    labels, shares = draw_labels(rows, spikes, smoothing, 1.0, quantiles)
    assert_allclose(np.bincount(labels), found.spikes.sizes, atol=1)
    assert_allclose(shares, found.spikes.sizes[labels] / 1000, rtol=1e-4)
