"""Checks on input and parameters."""

import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_random_state,
    check_scalar,
)
from sklearn.utils.validation import validate_data

from skmixture._core.threads import ThreadMap, serial_map
from skmixture._data.runs import as_rows, blank_rows, entries, quick_runs, slice_rows

MAX_COUNT = 1e15  # float64 holds every whole number up to here
MAX_INDEX = np.iinfo(np.int32).max
_ACCEPTED = {"accept_sparse": ["csr", "csc", "coo"], "ensure_all_finite": False}


def is_dask_array(X: Any) -> bool:
    """Tell a Dask array from other input without importing Dask."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def check_counts(
    X: Any, estimator: BaseEstimator | None = None, thread_map: ThreadMap = serial_map
) -> sparse.csr_array:
    """Return a tidy copy of X: float64 CSR, sorted int32 indices, no zeros.

    With an estimator, also check X against its fitted features.
    """
    if is_dask_array(X):
        raise ValueError(
            "This call does not take a Dask array. Pass the part that fits in memory, "
            "with its compute method."
        )
    if not _is_plain(X, estimator):  # these checks take as long as a row's inference
        if estimator is None:
            X = check_array(X, input_name="X", **_ACCEPTED)
        else:
            X = validate_data(estimator, X, reset=False, **_ACCEPTED)
    X = _as_csr(X)
    counts = blank_rows(X.indptr, X.shape[1])

    def copy(run: slice) -> bool:
        rows, places = slice_rows(counts, run), entries(X, run)
        rows.data[:], rows.indices[:] = X.data[places], X.indices[places]
        return not rows.nnz or _sort_and_check(rows)

    if not all(thread_map(copy, quick_runs(counts))):
        counts.sum_duplicates()
        counts.eliminate_zeros()
        _check_range(
            counts.data, "X" if estimator is None else type(estimator).__name__
        )
    return counts


def _is_plain(X: Any, estimator: BaseEstimator | None) -> bool:
    """Tell whether scikit-learn's checks would let X pass as it is, in silence."""
    if not (type(X) is np.ndarray or (sparse.issparse(X) and X.format == "csr")):
        return False
    return (
        X.ndim == 2
        and all(X.shape)
        and X.dtype.kind in "biuf"
        and X.shape[1] == getattr(estimator, "n_features_in_", X.shape[1])
        and not hasattr(estimator, "feature_names_in_")
    )


def _as_csr(X: Any) -> sparse.csr_array:
    if not sparse.issparse(X):
        present = X != 0
        columns = np.flatnonzero(present) % X.shape[1]
        starts = np.append(0, np.count_nonzero(present, axis=1).cumsum())
        X = as_rows(X[present], columns, starts, X.shape[1])
    elif X.format == "coo":  # cast first: duplicates could overflow a small dtype
        X = sparse.coo_array((X.data.astype(np.float64), X.coords), X.shape)
    if max(X.nnz, *X.shape) > MAX_INDEX:
        raise ValueError(
            f"X has shape {X.shape} and {X.nnz} nonzeros; the limit for each is "
            f"{MAX_INDEX}. Pass a large corpus as a Dask array of row blocks."
        )
    return X.tocsr()


def _sort_and_check(rows: sparse.csr_array) -> bool:
    """Sort each row in place, and tell whether nothing is left to mend or refuse."""
    # Kernels do not check bounds, and scipy builds such matrices without complaint.
    if rows.indices.view(np.uint32).max() >= rows.shape[1]:
        raise ValueError(f"X has a column index outside its {rows.shape[1]} columns.")
    rows.sort_indices()
    in_range = rows.data.min() > 0 and rows.data.max() <= MAX_COUNT
    return in_range and rows.has_canonical_format


def _check_range(values: np.ndarray, name: str) -> None:
    assert_all_finite(values, input_name="X")
    if (lowest := values.min(initial=0)) < 0:
        raise ValueError(
            f"Negative values in data passed to {name}, such as {lowest:g}. Pass "
            "counts, not coordinates: the mixture estimators have L1SphericalBasis "
            "built in. Give a HashingVectorizer alternate_sign=False."
        )
    if not (highest := values.max(initial=0)) <= MAX_COUNT:  # NaN, if assumed finite
        raise ValueError(
            f"X holds {highest:g}, but counts must be finite and at most {MAX_COUNT:g}."
        )


def check_weights(sample_weight: Any, n_samples: int) -> np.ndarray:
    """Return one finite, non-negative float64 weight a row, not all zero."""
    if sample_weight is None:
        return np.ones(n_samples)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        order="C",
        copy=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, expected ({n_samples},)."
        )
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative, got {weights.min():g}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be non-zero.")
    return weights


def check_option(value: Any, name: str, options: Collection[str]) -> None:
    """Refuse a parameter that is not one of the named options."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}, got {value!r}.")


def check_number(
    value: Any,
    name: str,
    low: float,
    high: float = np.inf,
    *,
    whole: bool = False,
    closed: str = "both",
    optional: bool = False,
) -> None:
    """Refuse a parameter outside a range, NaN and infinity included."""
    if optional and value is None:
        return
    kind = Integral if whole else Real
    check_scalar(
        value, name, kind, min_val=low, max_val=high, include_boundaries=closed
    )
    if not np.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}.")


def make_generator(random_state: Any) -> np.random.Generator:
    """Turn any `random_state` of scikit-learn's, or a Generator, into a Generator."""
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(MAX_INDEX))
