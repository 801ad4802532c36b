"""The compiled kernels' cache, and the process's threads."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import skmixture
from skmixture import KSpikeMixtureEstimator, L1SphericalBasis, SnapshotMixtureEstimator
from skmixture._core.threads import one_blas_thread, threads
from skmixture.datasets import make_mixture

PRODUCT = """
import numpy as np
from skmixture._core.simd import padded
from skmixture._data.products import project
from skmixture._data.validate import check_counts
print(project(check_counts([[2]]), padded(np.array([[5]]), np.float32))[0, 0])
"""


def run(code, folder, **variables):
    return subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def test_an_upgrade_of_an_inlined_file_recompiles_its_kernels(tmp_path):
    package, caches = tmp_path / "skmixture", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skmixture.__file__).parent, package, ignore=caches)
    assert run(PRODUCT, tmp_path).stdout == "10.0\n"
    simd = package / "_core" / "simd.py"
    simd.write_text(simd.read_text("utf-8").replace('"fmul"', '"fadd"'), "utf-8")
    assert run(PRODUCT, tmp_path).stdout == "7.0\n"


def test_a_disabled_compiler_is_named():
    root = Path(skmixture.__file__).parents[1]
    assert "Unset NUMBA_DISABLE_JIT" in run(PRODUCT, root, NUMBA_DISABLE_JIT="1").stderr


@pytest.mark.parametrize(
    "Estimator", [SnapshotMixtureEstimator, KSpikeMixtureEstimator, L1SphericalBasis]
)
def test_overlapping_fits_match_serial_ones_and_restore_blas(Estimator):
    def fit(n_samples):
        return Estimator(8).fit(make_mixture(n_samples, 500, 8)[0]).components_

    sizes = [300, 3000, 600, 2000]
    before, serial = threadpool_info(), list(map(fit, sizes))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, sizes)), serial)
    assert threadpool_info() == before


def test_the_last_thread_out_lifts_the_limit_that_another_set():
    def counts():
        return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}

    before = counts()
    with ThreadPoolExecutor(1) as other:
        with one_blas_thread:
            other.submit(one_blas_thread.__enter__).result()
        assert counts() == {1}
        other.submit(one_blas_thread.__exit__).result()
        assert counts() == before


def test_a_map_keeps_its_order_and_may_nest():
    with threads(3) as thread_map:
        found = thread_map(lambda a: thread_map(lambda b: a * b, range(5)), range(40))
    assert found == [[a * b for b in range(5)] for a in range(40)]


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_in_any_thread_ends_the_map_and_the_threads(in_caller):
    started, both, before = [], threading.Barrier(2), threading.active_count()

    def task(item):
        started.append(item)
        if item < 2:
            both.wait(10)
        if (threading.current_thread() is threading.main_thread()) == in_caller:
            raise KeyboardInterrupt
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt), threads(2) as thread_map:
        thread_map(task, range(1000))
    assert len(started) < 500
    assert threading.active_count() == before
