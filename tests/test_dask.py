"""Dask arrays of sparse row blocks: local schedulers, a cluster, and blocks on disk."""

import os
import pickle
import tracemalloc
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmixture import (
    CoinMixtureEstimator,
    KSpikeMixtureEstimator,
    L1SphericalBasis,
    SnapshotMixtureEstimator,
)
from skmixture.datasets import make_blocks, make_mixture

MIXTURES = [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
everything = pytest.mark.parametrize("Estimator", [*MIXTURES, L1SphericalBasis])
X, _ = make_mixture(4000, 400, 8, concentration=0.05, n_words=40)


def in_blocks(matrix, rows=700):
    return da.from_array(matrix, chunks=(rows, -1), asarray=False)


@pytest.mark.parametrize("Estimator", MIXTURES)
def test_a_dask_fit_is_as_good_as_one_in_memory(Estimator):
    lazy, eager = Estimator(8).fit(in_blocks(X[:3000])), Estimator(8).fit(X[:3000])
    assert lazy.perplexity(X[3000:]) == pytest.approx(
        eager.perplexity(X[3000:]), rel=0.01
    )
    assert lazy.score(in_blocks(X)) == pytest.approx(lazy.score(X))
    assert lazy.perplexity(in_blocks(X)) == pytest.approx(lazy.perplexity(X))
    assert b"dask" not in pickle.dumps(lazy)


@everything
def test_transform_is_lazy_and_schedulers_agree(Estimator):
    model = Estimator(8).fit(in_blocks(X))
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(
            Estimator(8).fit(in_blocks(X)).components_, model.components_
        )
    lazy, expected = model.transform(in_blocks(X)), model.transform(X)
    assert isinstance(lazy, da.Array) and lazy.shape == (4000, 8)
    model.fit(X[:50])  # a result is not changed by what happens to the model later
    assert_allclose(lazy.compute(), expected, atol=1e-10)


@everything
def test_empty_weightless_dense_and_column_split_blocks(Estimator):
    counts = np.vstack(
        [np.zeros((50, 30)), np.ones((50, 30)), make_blocks()[0].toarray()]
    )
    weights = np.repeat([1, 0, 2], [50, 50, 300])
    lazy = da.from_array(counts, chunks=((50, 0, 50, 300), 20))
    model = Estimator(3, aperture=20).fit(lazy, sample_weight=weights)
    rebuilt = model.inverse_transform(model.transform(lazy).compute())[100:]
    assert (rebuilt.reshape(-1, 3, 10).sum(axis=2).max(axis=1) > 0.9).all()


def test_many_identical_dense_blocks_still_give_a_sample():
    counts = np.tile(make_blocks(2)[0].toarray() + 1, (300, 1))
    assert L1SphericalBasis(2).fit(da.from_array(counts, (2, -1))).n_components_ > 0


def test_bad_blocks_are_refused():
    with pytest.raises(ValueError, match="Negative"):
        SnapshotMixtureEstimator().fit(in_blocks(-X))
    with pytest.raises(ValueError, match="no counts"):
        SnapshotMixtureEstimator().fit(in_blocks(0 * X))
    with pytest.raises(ValueError, match="does not take a Dask array"):
        CoinMixtureEstimator().fit(in_blocks(X))
    with pytest.raises(ValueError, match="partial_fit"):
        SnapshotMixtureEstimator(learning_method="online").fit(in_blocks(X))


def from_files(paths, load=sparse.load_npz):
    meta = sparse.csr_matrix((0, 0))
    return da.concatenate(
        [
            da.from_delayed(dask.delayed(load)(p), (np.nan, 400), float, meta)
            for p in paths
        ]
    )


def test_blocks_on_disk_are_never_all_in_memory(tmp_path):
    sparse.save_npz(tmp_path / "block.npz", X, compressed=False)
    peaks = []
    for n_blocks in (4, 4, 24):  # the first fit compiles
        lazy = from_files([tmp_path / "block.npz"] * n_blocks)
        tracemalloc.start()
        with dask.config.set(scheduler="synchronous"):
            SnapshotMixtureEstimator(8, max_iter=4, tol=1).fit(lazy)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 4 * (tmp_path / "block.npz").stat().st_size


def load_or_die(path):
    """Load a block; the test's own worker exits on the twentieth load of the first."""
    tally = Path(f"{path}.loads")
    with tally.open("a") as file:
        file.write(".")
    if path.stem == "0" and tally.stat().st_size == 20:
        os._exit(1)
    return sparse.load_npz(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_losing_a_worker_changes_nothing(tmp_path):
    paths = [tmp_path / f"{i}.npz" for i in range(4)]
    for i, path in enumerate(paths):
        sparse.save_npz(path, X[i::4])
    expected = SnapshotMixtureEstimator(8).fit(from_files(paths))
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
    )
    with cluster, Client(cluster):
        model = SnapshotMixtureEstimator(8).fit(from_files(paths, load_or_die))
        assert_allclose(model.transform(in_blocks(X)).compute(), expected.transform(X))
    assert Path(f"{paths[0]}.loads").stat().st_size > 20
    assert_array_equal(model.components_, expected.components_)
