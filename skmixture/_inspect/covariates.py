"""Turning users' covariates into the columns of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from numbers import Number
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline

from skmixture._data.validate import check_number

_USUAL_DEGREES = 4  # of a spline: enough for a rise, a fall and a second rise
_FEW_LEVELS = 50


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA gives no boolean at all.
    return (
        value is None or (same := value == value) is not True and same is not np.True_
    )


def read_column(column: Any, name: str, n_rows: int) -> np.ndarray:
    """Return one value a row, none missing, whatever library holds them."""
    values = np.asarray(column, None if hasattr(column, "dtype") else object)
    if values.shape not in [(n_rows,), (n_rows, 1)]:
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {n_rows} rows. Pass one "
            "value for each."
        )
    values = values.ravel()
    if values.dtype == object:
        missing = np.array([_is_missing(value) for value in values])
    else:
        missing = ~np.isfinite(values) if values.dtype.kind in "fmM" else np.zeros(0)
    if missing.any():
        raise ValueError(
            f"{name} is missing or infinite in {missing.sum()} rows, first in row "
            f"{missing.argmax()}. Fill those in, or leave the rows out of X too."
        )
    if values.dtype == object:
        if all(isinstance(value, Number | np.bool_) for value in values):
            plain = np.array(values.tolist())
            plain = plain.astype(float) if plain.dtype == object else plain
            return read_column(plain, name, n_rows)
        if all(isinstance(value, date) for value in values):
            naive = [value.isoformat()[:19] for value in values]  # on the local clock
            return np.array(naive, "datetime64")
    return values


def read_levels(column: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels that occur, in their stated or sorted order, and row codes."""
    values = read_column(column, name, n_rows)
    values = np.array(list(map(str, values))) if values.dtype == object else values
    levels, codes = np.unique(values, return_inverse=True)
    stated = getattr(getattr(column, "dtype", None), "categories", None)
    if not hasattr(stated, "to_list"):  # only pandas' categoricals and polars' enums
        return levels, codes
    # The stated levels may be of another type than `values`, so go by rows.
    places = {level: place for place, level in enumerate(stated.to_list())}  # type: ignore[union-attr]
    firsts, original = np.unique(codes, return_index=True)[1], list(column)
    order = np.argsort([places[original[row]] for row in firsts])
    return levels[order], np.argsort(order)[codes]


def _knots(numbers: np.ndarray, weights: np.ndarray, degrees: int) -> np.ndarray:
    """Put knots at both ends, and at quantiles of the rows between them."""
    ends = np.array([numbers.min(), numbers.max()])
    inner = ~np.isin(numbers, ends)  # or a heap of zeros would take every knot
    if not inner.any():
        return ends
    at = np.arange(1, degrees) / degrees
    between = np.quantile(
        numbers[inner], at, weights=weights[inner], method="inverted_cdf"
    )
    return np.union1d(ends, between)


@dataclass(frozen=True)
class Covariate:
    """One covariate: a number for each row, and how numbers become columns.

    A categorical has `levels`, which its numbers index. A spline has `knots`. Dates
    are days since `origin`.
    """

    name: str
    numbers: np.ndarray
    levels: np.ndarray | None = None
    knots: np.ndarray | None = None
    origin: np.datetime64 | None = None

    @classmethod
    def read(
        cls, name: str, column: Any, weights: np.ndarray, degrees: int | None
    ) -> Self:
        """Read the rows that have weight; as a spline, given degrees of freedom."""
        label, n_rows, kept = f"The covariate {name!r}", len(weights), weights > 0
        values, origin = read_column(column, label, n_rows)[kept], None
        if (values == values[0]).all():
            raise ValueError(f"{label} is the same in every row; leave it out.")
        stated = hasattr(getattr(column, "dtype", None), "categories")
        if stated or values.dtype.kind not in "biufmM":
            numeric = np.array([isinstance(value, Number) for value in values])
            if not stated and numeric.any():
                raise ValueError(
                    f"{label} mixes numbers with values such as "
                    f"{values[~numeric][0]!r}."
                )
            if degrees is not None:
                raise ValueError(f"{label} is categorical, so it has no spline.")
            levels, codes = read_levels(column, label, n_rows)
            present, codes = np.unique(codes[kept], return_inverse=True)
            if len(present) > max(n_rows / 2, _FEW_LEVELS):
                raise ValueError(
                    f"{label} has {len(present)} levels in {n_rows} rows, such as "
                    f"{str(levels[0])!r}. If it holds numbers or dates as text, "
                    "convert it; if it says which rows go together, pass it as groups."
                )
            return cls(name, codes, levels[present])
        if values.dtype.kind == "M":
            origin = values.min()
            values = values - origin
        if values.dtype.kind == "m":
            values = values.astype("timedelta64[us]") / np.timedelta64(1, "D")
        numbers = values.astype(float)
        if degrees is None:
            return cls(name, numbers, origin=origin)
        check_number(degrees, f"splines[{name!r}]", 1, whole=True)
        return cls(
            name, numbers, knots=_knots(numbers, weights[kept], degrees), origin=origin
        )

    def columns(self, numbers: np.ndarray) -> np.ndarray:
        """Return the regression's columns at some of this covariate's numbers."""
        if self.levels is not None:
            return (numbers[:, None] == np.arange(1, len(self.levels))).astype(float)
        if self.knots is not None:
            # Each column is 1 at its own knot and 0 at the others, so that its
            # coefficient is the curve's height there, less that at the first knot.
            cardinal = CubicSpline(
                self.knots, np.eye(len(self.knots)), bc_type="natural"
            )
            return cardinal(numbers)[:, 1:]
        return numbers[:, None]

    def as_given(self, numbers: np.ndarray) -> np.ndarray:
        """Turn numbers back into levels or dates."""
        if self.levels is not None:
            return self.levels[numbers]
        if self.origin is None:
            return numbers
        return self.origin + np.round(numbers * 86_400).astype("timedelta64[s]")

    def terms(self) -> list[str]:
        """Name the regression's columns."""
        if self.levels is not None:
            points = list(self.levels)
        elif self.knots is None:
            return [self.name]
        elif self.origin is None:
            points = [f"{knot:.10g}" for knot in self.knots]
        else:
            points = list(np.datetime_as_string(self.as_given(self.knots), "auto"))
        return [f"{self.name}[{point}]" for point in points[1:]]


def _named_columns(covariates: Any) -> dict[str, Any]:
    if covariates is None:
        return {}
    if isinstance(covariates, Mapping):
        return {str(name): column for name, column in covariates.items()}
    if hasattr(covariates, "columns"):
        return {str(name): covariates[name] for name in covariates.columns}
    if sparse.issparse(covariates):
        covariates = covariates.toarray()
    if not hasattr(covariates, "dtype"):
        covariates = np.asarray(covariates, object)
    if names := getattr(covariates.dtype, "names", None):
        return {name: covariates[name] for name in names}
    if len(covariates.shape) == 2:
        return {f"x{j}": column for j, column in enumerate(np.asarray(covariates).T)}
    return {str(getattr(covariates, "name", None) or "x0"): covariates}


def read_covariates(
    covariates: Any, weights: np.ndarray, splines: Any
) -> list[Covariate]:
    """Read a frame, series, dict or array, with the named columns as splines."""
    columns = _named_columns(covariates)
    if not isinstance(splines, Mapping):
        names = [splines] if isinstance(splines, str) else splines
        splines = dict.fromkeys([] if names is None else names, _USUAL_DEGREES)
    degrees = {str(name): count for name, count in splines.items()}
    if unknown := sorted(degrees.keys() - columns.keys()):
        raise ValueError(
            f"splines names {unknown}, but the covariates are {list(columns)}."
        )
    return [
        Covariate.read(name, column, weights, degrees.get(name))
        for name, column in columns.items()
    ]
