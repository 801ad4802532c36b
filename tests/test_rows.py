"""Canonical rows, thinning, samples and the vector kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context

from skmixture._core.jit import kernel
from skmixture._core.simd import load, log, padded, padded_zeros, store
from skmixture._core.threads import threads
from skmixture._data.corpus import corpus_in_memory
from skmixture._data.products import add_to_words, project
from skmixture._data.rows import canonical_rows, keep_columns, narrow_rows, pair_counts
from skmixture._data.runs import (
    map_rows,
    quick_runs,
    slice_rows,
    stack_rows,
    take_rows,
)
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


def many_runs():
    """Return counts with enough nonzeros for several runs, and some empty rows."""
    rng = np.random.default_rng(0)
    dense = rng.poisson(0.5, (6000, 200)) * (rng.random((6000, 1)) < 0.9)
    assert len(quick_runs(X := check_counts(dense))) > 2
    return dense, X


@pytest.mark.parametrize("fault", ["unsorted", "duplicate", "zero"])
def test_rows_are_tidied_in_any_run_and_the_input_is_left_alone(fault):
    X = many_runs()[1]
    if fault == "unsorted":
        X.indices[-2:] = X.indices[-1], X.indices[-2]
    X.indices[-1] = X.indices[-2 if fault == "duplicate" else -1]
    X.data[-1] *= fault != "zero"
    raw = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
    before = raw.copy()
    with threads(2) as thread_map:
        found = check_counts(raw, None, thread_map)
    expected = sparse.csr_array(before.toarray())
    for part in "data", "indices", "indptr":
        assert_array_equal(getattr(found, part), getattr(expected, part))
        assert_array_equal(getattr(raw, part), getattr(before, part))


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1, "Negative")]
)
def test_a_bad_value_in_the_last_run_is_refused(value, message):
    X = many_runs()[1]
    X.data[-1] = value
    with threads(2) as thread_map, pytest.raises(ValueError, match=message):
        check_counts(X, None, thread_map)


def test_work_on_runs_matches_numpy():
    dense, X = many_runs()
    rows, columns = np.random.default_rng(0).permutation(6000), np.arange(3, 200, 7)
    parts = [slice_rows(X, run) for run in quick_runs(X)]
    with threads(2) as thread_map:
        assert_array_equal(take_rows(X, rows, thread_map).toarray(), dense[rows])
        assert_array_equal(stack_rows(parts, thread_map).toarray(), dense)
        kept = map_rows(lambda run: keep_columns(run, columns).toarray(), X, thread_map)
    assert_array_equal(kept, dense[:, columns])


@pytest.mark.parametrize("n_columns", [10, 2**20])
def test_rows_are_narrowed_to_the_words_that_they_use(n_columns):
    X = sparse.csr_array(([1.0, 2, 3, 4], [2, 5, 9, 7], [0, 3, 3, 4]), (3, n_columns))
    known, words = narrow_rows(check_counts(X), np.array([0, 2, 3, 7]))
    assert words.tolist() == [1, 3]
    assert known.toarray().tolist() == [[1, 0], [0, 0], [0, 4]]
    assert known.indices.dtype == known.indptr.dtype == np.int32


def test_nan_is_refused_where_scikit_learn_assumes_finite_values():
    with config_context(assume_finite=True), pytest.raises(ValueError, match="nan"):
        check_counts(np.array([[1.0, np.nan]]))
