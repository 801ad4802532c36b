"""The solvers' parts against plain twins, and the guarantees of the paper."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from skmixture import histogram
from skmixture._histogram import pieces
from skmixture._histogram.band import keep_in_band
from skmixture._histogram.coarsen import coarsen, merge_cost
from skmixture._histogram.dispersion import dispersion
from skmixture._histogram.merge import learn_small_opt, scheffe_winner
from skmixture._histogram.tally import bin_masses, locate, make_tally


def flat(masses, edges):
    return stats.rv_histogram((masses, edges), density=False)


def distance(first, second, edges):
    """Exact total variation distance of two histograms whose edges are all given."""
    return np.abs(np.diff(first.cdf(edges) - second.cdf(edges))).sum() / 2


@pytest.mark.parametrize("contamination", [0, 0.02, 0.2])
@pytest.mark.parametrize("epsilon", [0.01, 0.04])
@pytest.mark.parametrize("k", [2, 8])
def test_theorem_4_error_and_pieces(k, epsilon, contamination):
    rng = np.random.default_rng(k)
    knots = np.r_[0, np.sort(rng.random(k - 1)), 1]
    clean = flat(rng.dirichlet(np.ones(k)), knots)
    grid = np.union1d(knots, np.linspace(0, 1, 201))
    noise = rng.dirichlet(np.full(grid.size - 1, 0.1))
    masses = (1 - contamination) * np.diff(clean.cdf(grid)) + contamination * noise
    truth = flat(masses, grid)
    opt = distance(truth, clean, grid)  # at least the true optimum, and close to it
    x = truth.rvs(size=int(10 * k / epsilon**2), random_state=rng)

    tally = make_tally(x)
    results = [histogram(x, n_pieces=k, epsilon=epsilon, solver="merge")[1]]
    if opt <= epsilon:
        results.append(learn_small_opt(tally, k, epsilon))
    for edges in results:
        fitted = flat(bin_masses(tally, edges), edges)
        assert distance(fitted, truth, np.union1d(grid, edges)) <= 2 * opt + 3 * epsilon
        if opt <= epsilon:
            assert edges.size - 1 <= 2 * k * np.log2(1 / epsilon) ** 2


def test_merging_follows_step_4():
    x = np.random.default_rng(0).beta(2, 5, 20_000)
    k, epsilon = 3, 0.1
    fine = epsilon / np.log2(1 / epsilon)
    tally = make_tally(x)
    ranks = np.linspace(0, x.size, int(np.ceil(6 * k / fine)) + 1)[:-1].astype(int)
    edges = locate(tally, np.r_[2 * ranks, 2 * x.size - 1])[1]

    def alpha(left, right):
        inner = np.histogram(x, [*left, right[1]])[0] / x.size
        widths = np.diff([*left, right[1]])
        return np.abs(inner - inner.sum() * widths / widths.sum()).sum()

    intervals, frozen = list(itertools.pairwise(edges)), set()
    for _ in range(int(np.ceil(np.log2(1 / fine)))):
        free = [p for p in itertools.pairwise(intervals) if frozen.isdisjoint(p)]
        frozen.update(*(pair for pair in free if alpha(*pair) > fine / (2 * k)))
        merged = []
        while intervals:
            first = intervals.pop(0)
            if intervals and frozen.isdisjoint([first, intervals[0]]):
                merged.append((first[0], intervals.pop(0)[1]))
            else:
                frozen.add(first)
                merged.append(first)
        intervals = merged
    assert_array_equal(learn_small_opt(tally, k, epsilon), np.unique(intervals))


def test_tournament_picks_the_truth_in_any_order():
    edges = np.array([0, 0.5, 1])
    sample = make_tally(flat([0.7, 0.3], edges).rvs(size=2000, random_state=0))
    for shares in itertools.permutations([0.5, 0.7, 0.9]):
        rivals = [(edges, np.array([share, 1 - share])) for share in shares]
        assert shares[scheffe_winner(rivals, sample)] == 0.7


def exponential_fit(x, low, high):
    """Return the greatest log-likelihood gain over a flat piece, and its slope."""
    mean = np.mean((x - low) / (high - low))
    found = optimize.minimize_scalar(
        lambda slope: np.log(np.expm1(slope) / slope) - slope * mean, bounds=(-60, 61)
    )
    return -x.size * found.fun, found.x


@pytest.mark.parametrize("seed", range(3))
def test_dynamic_programme_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(np.r_[rng.exponential(size=1500), rng.uniform(1, 2, 500)])
    tally = make_tally(x)
    cuts, edges, below = locate(tally, np.linspace(0, 2 * x.size - 1, 7).astype(int))
    costs = 5.0, 7.0

    options = {}
    for i, j in itertools.combinations(range(7), 2):
        inside = x[int(below[i]) : int(below[j])]
        level = inside.size * np.log(inside.size / (edges[j] - edges[i]))
        level -= pieces._CLUSTER_COST / inside.size
        gain, slope = exponential_fit(inside, edges[i], edges[j])
        options[i, j] = (level - costs[0], 0), (level + gain - costs[1], slope)
    searched = []
    for size in range(6):
        for inner in itertools.combinations(range(1, 6), size):
            spans = itertools.pairwise((0, *inner, 6))
            for choice in itertools.product(*(options[span] for span in spans)):
                scores, slopes = np.transpose(choice)
                score = scores.sum() - pieces._SLOPED_END_COST * (slopes[-1] != 0)
                score -= pieces._SWITCH_COST * np.diff(np.r_[False, slopes != 0]).sum()
                searched.append((score, (0, *inner, 6), slopes.tolist()))
    score, chosen, slopes = max(searched)

    found = pieces.best_pieces(
        edges, below, pieces.cell_moments(tally, cuts, edges), *costs
    )
    assert_array_equal(found[0], chosen)
    assert_allclose(found[1], slopes, rtol=0.01)
    assert found[2] == pytest.approx(score, abs=1)


@pytest.mark.parametrize("tolerance", [0.002, 0.02, 0.1])
@pytest.mark.parametrize("decimals", [1, 12])
def test_splitting_matches_a_plain_recursion(decimals, tolerance):
    rng = np.random.default_rng(0)
    x = np.r_[rng.lognormal(size=3000), [2] * 300].round(decimals)
    _, places, below = locate(tally := make_tally(x), np.arange(2 * tally.values.size))

    def split(i, j):
        line = np.interp(places[i : j + 1], places[[i, j]], below[[i, j]])
        errors = np.abs(line - below[i : j + 1]) / x.size
        k = i + errors.argmax()
        return split(i, k) + split(k, j) if errors.max() > tolerance else [j]

    expected = places[[0, *split(0, places.size - 1)]]
    assert_array_equal(keep_in_band(tally, places[[0, -1]], tolerance), expected)


@pytest.mark.parametrize("copies", [1, 10, 1000])
@pytest.mark.parametrize("decimals", [2, 12])
def test_dispersion_counts_copies_and_ignores_atoms(decimals, copies):
    x = np.r_[np.random.default_rng(0).normal(size=20_000).round(decimals), [0] * 5000]
    tally = make_tally(x, np.full(x.size, float(copies)))
    assert dispersion(tally) == pytest.approx(copies, rel=0.4)


def test_coarsening_matches_a_plain_greedy_search():
    rng = np.random.default_rng(0)
    edges, masses = np.sort(rng.random(41)), rng.dirichlet(np.ones(40))
    kept, below = edges, np.r_[0, masses.cumsum()]
    while kept.size > 8:
        m, w = np.diff(below), np.diff(kept)
        cheapest = 1 + merge_cost(m[:-1], w[:-1], m[1:], w[1:]).argmin()
        kept, below = np.delete(kept, cheapest), np.delete(below, cheapest)
    assert_array_equal(coarsen(edges, masses, 7, 0.0), kept)
