"""Dask arrays of sparse row blocks: local schedulers, a cluster, and blocks on disk."""

import copy
import os
import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmixture import (
    CoinMixtureEstimator,
    KSpikeMixtureEstimator,
    L1SphericalBasis,
    SnapshotMixtureEstimator,
)
from skmixture._data import dask as layout
from skmixture._data.dask_blocks import KeptBlocks, as_chunks
from skmixture._data.passes import Block
from skmixture.datasets import make_blocks, make_mixture

MIXTURES = [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
everything = pytest.mark.parametrize("Estimator", [*MIXTURES, L1SphericalBasis])
X, _ = make_mixture(4000, 400, 8, concentration=0.05, n_words=40)


@pytest.fixture
def large(monkeypatch):
    """Treat every corpus as too large to keep."""
    monkeypatch.setattr(layout, "_MAX_KEPT", 0)
    monkeypatch.setattr(layout, "_LAZY_TASK", 25_000)


@pytest.fixture(params=["kept", "large"])
def any_size(request):
    if request.param == "large":
        request.getfixturevalue("large")


def in_blocks(matrix, rows=700):
    return da.from_array(matrix, chunks=(rows, -1), asarray=False)


@pytest.mark.parametrize("Estimator", MIXTURES)
def test_a_dask_fit_is_as_good_as_one_in_memory(Estimator, any_size):
    lazy, eager = Estimator(8).fit(in_blocks(X[:3000])), Estimator(8).fit(X[:3000])
    assert lazy.perplexity(X[3000:]) == pytest.approx(
        eager.perplexity(X[3000:]), rel=0.01
    )
    assert lazy.score(in_blocks(X)) == pytest.approx(lazy.score(X))
    assert lazy.perplexity(in_blocks(X)) == pytest.approx(lazy.perplexity(X))
    assert b"dask" not in pickle.dumps(lazy)


@everything
def test_transform_is_lazy_and_schedulers_agree(Estimator, any_size):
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
def test_empty_weightless_dense_and_column_split_blocks(Estimator, any_size):
    counts = np.vstack(
        [np.zeros((50, 30)), np.ones((50, 30)), make_blocks()[0].toarray()]
    )
    weights = np.repeat([1, 0, 2], [50, 50, 300])
    lazy = da.from_array(counts, chunks=((50, 0, 50, 300), 20))
    model = Estimator(3, aperture=20).fit(lazy, sample_weight=weights)
    rebuilt = model.inverse_transform(model.transform(lazy).compute())[100:]
    assert (rebuilt.reshape(-1, 3, 10).sum(axis=2).max(axis=1) > 0.9).all()


def test_many_identical_dense_blocks_still_give_a_sample(any_size):
    counts = np.tile(make_blocks(2)[0].toarray() + 1, (300, 1))
    assert L1SphericalBasis(2).fit(da.from_array(counts, (2, -1))).n_components_ > 0


def test_a_kept_corpus_is_fitted_alike_however_it_is_chunked(monkeypatch):
    monkeypatch.setattr(layout, "_MIN_TASK", 2**14)
    weights = np.arange(4000) % 3
    whole, parts = (
        SnapshotMixtureEstimator(8).fit(in_blocks(X, rows), sample_weight=weights)
        for rows in (4000, 130)
    )
    assert_array_equal(whole.components_, parts.components_)
    shares = whole.word_counts_.sum(axis=0) / (weights @ X)
    assert_allclose(shares, shares[0], rtol=1e-4)  # each row was taken once


@everything
def test_a_row_may_be_longer_than_a_task(Estimator):
    counts = np.ones((1, 50))
    assert Estimator(1).fit(da.from_array(counts)).components_.shape == (1, 50)


def test_a_kept_block_remembers_and_a_rerun_finds_it_unchanged():
    def count(block):
        visits = block.memory.setdefault("visits", np.zeros(1))
        visits += 1
        table = block.word_table(1)
        table += visits
        return (table,)

    chunks = as_chunks("block", [(lambda: Block(X[:5], np.ones(5)),)] * 2)
    blocks = KeptBlocks(chunks, [(), ()])
    (first,), rerun = blocks.total(count), copy.copy(blocks)
    assert [b.total(count)[0][0, 0] for b in (blocks, blocks, rerun)] == [4, 6, 4]
    assert (first == 2).all()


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


def test_blocks_on_disk_are_never_all_in_memory(tmp_path, large):
    sparse.save_npz(tmp_path / "block.npz", X, compressed=False)
    peaks = []
    for n_blocks in (1, 4, 14):  # the first fit compiles
        lazy = from_files([tmp_path / "block.npz"] * n_blocks)
        tracemalloc.start()
        with dask.config.set(scheduler="synchronous"):
            SnapshotMixtureEstimator(8, max_iter=4, tol=1).fit(lazy)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 4 * (tmp_path / "block.npz").stat().st_size


def test_a_kept_corpus_is_read_twice():
    loads = []
    SnapshotMixtureEstimator(8).fit(from_files([0], lambda i: loads.append(i) or X))
    assert len(loads) == 2


class Fuse(WorkerPlugin):
    """Ends one of the test's own workers, in the middle of the passes."""

    def __init__(self, path):
        self.path, self.sweeps = path, 0

    def transition(self, key, start, finish, **kwargs):
        self.sweeps += finish == "executing" and "sweep" in key[0]
        if self.sweeps > 8 and not self.path.exists():
            self.path.touch()
            os._exit(1)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
    ) as cluster:
        yield cluster


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_losing_a_worker_changes_nothing(tmp_path, cluster, any_size, monkeypatch):
    paths = [tmp_path / f"{i}.npz" for i in range(4)]
    for i, path in enumerate(paths):
        sparse.save_npz(path, X[i::4])
    expected = SnapshotMixtureEstimator(8).fit(from_files(paths))
    monkeypatch.setattr(Block, "__setstate__", None, raising=False)  # none may arrive
    with Client(cluster) as client:
        client.register_plugin(Fuse(tmp_path / "blown"), name="fuse")
        model = SnapshotMixtureEstimator(8).fit(from_files(paths).persist())
        assert_allclose(model.transform(in_blocks(X)).compute(), expected.transform(X))
    assert (tmp_path / "blown").exists()
    assert_array_equal(model.components_, expected.components_)
