"""Reading X: two columns of counts, then any covariates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmixture._data.rows import as_documents
from skmixture._data.thinning import thin
from skmixture._data.validate import check_counts, is_dask_array
from skmixture._rates.tallies import Tallies, tally


class Labels(NamedTuple):
    """A column of groups: its distinct names, sorted, and each row's place in them."""

    names: np.ndarray
    codes: np.ndarray


Column = np.ndarray | Labels


class Table(NamedTuple):
    """Rows as coins, with their further columns."""

    heads: np.ndarray
    tails: np.ndarray
    columns: tuple[Column, ...] = ()

    def take(self, rows: np.ndarray | slice) -> "Table":
        columns = [
            c._replace(codes=c.codes[rows]) if isinstance(c, Labels) else c[rows]
            for c in self.columns
        ]
        return Table(self.heads[rows], self.tails[rows], tuple(columns))


class Documents(NamedTuple):
    """Rows of words, with the two ends of the segment on which they lie."""

    counts: sparse.csr_array
    ends: np.ndarray


def split_columns(
    X: Any, is_group: Sequence[bool] | None = None
) -> tuple[sparse.csr_array, tuple[Column, ...]]:
    """Check the first two columns as counts, and the others as covariates.

    Strings and categoricals are groups, unless `is_group` says what `fit` found.
    """
    if sparse.issparse(X):
        X = X.toarray()
    elif not hasattr(X, "shape"):
        X = np.asarray(X, dtype=object)
    if len(X.shape) != 2 or X.shape[1] <= 2 or is_dask_array(X):
        return check_counts(X), ()
    if hasattr(X, "columns"):
        names = list(X.columns)
        series = [
            X.iloc[:, j] if hasattr(X, "iloc") else X[name]
            for j, name in enumerate(names)
        ]
    else:
        names, series = list(range(X.shape[1])), list(np.asarray(X).T)
    pair = [_numbers(np.asarray(series[j]), names[j]) for j in range(2)]
    kinds: Sequence[bool | None] = is_group or [None] * (len(names) - 2)
    columns = map(_covariate, series[2:], names[2:], kinds)
    return check_counts(np.column_stack(pair)), tuple(columns)


def _covariate(series: Any, name: Any, is_group: bool | None) -> Column:
    values = np.asarray(series)
    if is_group is None:
        is_categorical = str(series.dtype).lower().startswith(("categor", "enum"))
        is_group = is_categorical or (
            values.dtype.kind in "OSUT"
            and any(isinstance(value, str | bytes) for value in values)
        )
    return _labels(values, name) if is_group else _numbers(values, name)


def _numbers(values: np.ndarray, name: Any) -> np.ndarray:
    if values.dtype.kind in "mM":
        origin = np.zeros((), values.dtype)
        values = (values - origin) / np.timedelta64(1, "s")
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name!r} of X must hold numbers, none missing: {error}"
        ) from None
    if (rows := np.flatnonzero(~np.isfinite(numbers))).size:
        raise ValueError(
            f"Column {name!r} of X is NaN or infinite in row {rows[0]}. Fill or drop "
            "missing values."
        )
    return numbers


def _labels(values: np.ndarray, name: Any) -> Labels:
    items = values.tolist()
    places = {label: place for place, label in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(places.__getitem__, items), int, len(items))
    texts = [x if type(x) is str else _group_name(x) for x in places]
    if None in texts:
        raise ValueError(
            f"Column {name!r} of X has no group in row "
            f"{np.argmax(codes == texts.index(None))}. Give missing groups a name, or "
            "drop their rows."
        )
    names, merged = np.unique(np.array(texts, str), return_inverse=True)
    return Labels(names, merged[codes])


def _group_name(label: Any) -> str | None:
    """Make 7, 7.0 and "7" one group: such types change as tables are read and split."""
    if (text := str(label)) in ("None", "nan", "<NA>", "NaT"):
        return None
    return text.removesuffix(".0") if isinstance(label, float | np.floating) else text


def refuse_if_ambiguous(counts: sparse.csr_array, weights: np.ndarray) -> None:
    """Refuse (heads, tails) that could as well be (successes, trials)."""
    first, second = counts.toarray()[weights > 0].T
    if first.any() and np.all(first <= second):
        totals = (first + second)[second > 0]
        # Equal sums of unequal pairs are no coincidence: they are the flips.
        if np.ptp(totals) or not np.ptp(second[second > 0]):
            raise ValueError(
                "No number in X's first column is above the one in its second, so the "
                "columns can be read in two ways. Pass input='trials' if they are "
                "(successes, trials), or input='counts' if they are (heads, tails)."
            )


def tally_table(
    table: Table, weights: np.ndarray, aperture: int | None, rng: np.random.Generator
) -> Tallies:
    """Merge and thin the coins.

    Unlike a giant document, a coin with many flips keeps its whole weight: it is
    still one draw from the prior.
    """
    tallies = tally(table.heads, table.tails, as_documents(weights))
    if not len(tallies.weights):
        raise ValueError("X has no counts: every row has no flips or zero weight.")
    if aperture is None:
        return tallies
    counts = sparse.csr_array(np.column_stack(tallies[:2]))
    counts, weights = thin(counts, tallies.weights, aperture, rng)
    heads, tails = counts.toarray().T
    return tally(heads, tails, weights)


def canonical_table(table: Table, weights: np.ndarray) -> tuple[Table, np.ndarray]:
    """Sort rows that have flips and weight; merge equal ones; drop unused groups."""
    weights = as_documents(weights)
    rows = np.flatnonzero((weights > 0) & (table.heads + table.tails > 0))
    columns = [c.codes if isinstance(c, Labels) else c for c in table.columns]
    keys = [key[rows] for key in (table.heads, table.tails, *columns)]
    order = np.lexsort([weights[rows], *keys] if np.ptp(weights) else keys)
    is_new = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
    merged = np.bincount(is_new.cumsum() - 1, weights[rows[order]])
    heads, tails, kept = table.take(rows[order[is_new]])
    return Table(heads, tails, tuple(map(_without_unused, kept))), merged


def _without_unused(column: Column) -> Column:
    if not isinstance(column, Labels):
        return column
    is_used = np.bincount(column.codes, minlength=len(column.names)) > 0
    return Labels(column.names[is_used], (is_used.cumsum() - 1)[column.codes])
