"""Canonical rows, thinning, samples and the vector kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skmixture._core.jit import kernel
from skmixture._core.simd import load, log, padded, padded_zeros, store
from skmixture._core.threads import threads
from skmixture._data.corpus import corpus_in_memory
from skmixture._data.products import add_to_words, project
from skmixture._data.rows import canonical_rows, pair_counts
from skmixture._data.thinning import draw_words, thin
from skmixture._data.validate import check_counts


def test_equal_rows_merge_and_empty_ones_go():
    X = check_counts([[1, 2], [0, 0], [2, 1], [1, 2], [3, 3]])
    rows, weights = canonical_rows(X, np.array([1.0, 5, 2, 3, 0]))
    assert dict(zip(map(tuple, rows.toarray()), weights, strict=True)) == {
        (1, 2): 4,
        (2, 1): 2,
    }


def test_pairs_of_whole_and_fractional_counts():
    assert_allclose(
        pair_counts(check_counts([[3, 2], [1, 0], [0.5, 0.2], [0.3, 0]])),
        [20, 0, 0.2, 0],
    )


def test_each_copy_of_a_row_is_thinned_hypergeometrically():
    row = [6, 0, 1, 3, 2]
    rows, weights = thin(
        check_counts([row, [1, 1, 0, 0, 0]]),
        np.array([50_000.0, 7]),
        4,
        np.random.default_rng(0),
    )
    rows, thinned = rows.toarray().astype(int), rows.sum(axis=1) == 4
    assert weights[~thinned] == 7
    expected = stats.multivariate_hypergeom.pmf(rows[thinned], row, 4) * 50_000
    assert stats.chisquare(weights[thinned], expected).pvalue > 1e-3


@pytest.mark.parametrize("scale", [0.37, 1, 10**12])
def test_draws_are_unbiased_and_within_the_row(scale):
    row = scale * np.array([1.0, 7, 2, 10])
    drawn = draw_words(
        check_counts([row]),
        np.zeros(4000, int),
        np.full(4000, 0.5),
        np.random.default_rng(0),
    ).toarray()
    assert (drawn <= row * (1 + 1e-12)).all()
    assert_allclose(drawn.mean(axis=0), row / 2, rtol=0.15)


def test_a_sample_stands_for_the_corpus():
    rng = np.random.default_rng(0)
    X, weights = check_counts(rng.poisson(2, (20_000, 12))), np.ones(20_000)
    X.data[: X.indptr[1]], weights[0] = 1, 10_000
    with threads(1) as thread_map:
        sample = corpus_in_memory(X, weights, None, rng, thread_map).sample(
            1000, 10**6, rng
        )
    assert len(sample.weights) <= 1000
    assert_allclose(
        sample.weights @ sample.counts / sample.weights.sum(),
        weights @ X / weights.sum(),
        rtol=0.1,
    )


def test_an_index_out_of_range_is_refused():
    with pytest.raises(ValueError, match="outside its 3 columns"):
        check_counts(sparse.csr_array(([1.0], [5], [0, 1]), shape=(1, 3)))


@pytest.mark.parametrize("width", [1, 16, 37])
def test_products_match_scipy(width):
    rng = np.random.default_rng(0)
    X, by_word, by_row = (
        check_counts(rng.poisson(0.3, (20, 9))),
        rng.random((9, width)),
        rng.random((20, width)),
    )
    assert_allclose(project(X, padded(by_word, float))[:, :width], X @ by_word)
    out = padded_zeros(9, width, float)
    add_to_words(X, padded(by_row, float), out)
    assert_allclose(out[:, :width], X.T @ by_row)
    assert_array_equal(out[:, width:], 0)


@kernel
def logarithms(values):
    for start in range(0, len(values), 16):
        store(values, start, log(load(values, start)))


def test_vector_logarithm():
    values = np.append(
        np.geomspace(1e-35, 1e35, 1600), np.linspace(0.5, 2, 1600)
    ).astype(np.float32)
    expected = np.log(values.astype(float))
    logarithms(values)
    assert_allclose(values, expected, rtol=3e-7, atol=1e-9)


def test_float32_and_float64_give_the_same_corpus():
    X = np.random.default_rng(0).random((50, 6))
    with threads(1) as thread_map:
        rows = [
            corpus_in_memory(check_counts(each), np.ones(50), None, rng, thread_map)
            .sample(50, 300, rng)
            .counts.toarray()
            for each in (X, X.astype(np.float32))
            for rng in [np.random.default_rng(0)]
        ]
    assert_array_equal(*rows)
