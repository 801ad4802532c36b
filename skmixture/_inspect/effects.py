"""The regression of documents' true topic proportions on covariates."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import stdtr, stdtrit

from skmixture._data.products import log_likelihoods
from skmixture._data.rows import canonical_rows, log_orderings, row_sums
from skmixture._data.validate import check_number, check_weights
from skmixture._inspect.calibration import STRETCH_ERROR, stretch_of
from skmixture._inspect.covariates import Covariate, read_covariates, read_levels
from skmixture._inspect.projection import (
    displacement_variances,
    known_topics,
    known_words,
    projector,
)
from skmixture._inspect.reading import (
    proportions_of,
    read_input,
    split_pipeline,
    topic_column,
    topics_in_use,
)
from skmixture._inspect.regression import Regression


class Estimates(NamedTuple):
    """Contrasts with their intervals, each as topics x contrasts."""

    estimate: np.ndarray
    std_error: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray


class Effects:
    """The fitted regression, from the arguments of `topic_effects`."""

    def __init__(
        self,
        estimator: Any,
        X: Any,
        covariates: Any,
        groups: Any = None,
        sample_weight: Any = None,
        splines: Any = None,
    ) -> None:
        model, _, counts = read_input(estimator, X)
        counts.data *= known_words(model)[counts.indices]
        counts.eliminate_zeros()
        weights = check_weights(sample_weight, counts.shape[0]) * (row_sums(counts) > 0)
        if not (kept := weights > 0).any():
            raise ValueError("No row of X has both weight and a word of the model's.")
        self.covariates = read_covariates(covariates, weights, splines)
        codes = np.zeros(len(kept))
        if groups is not None:
            _, codes = read_levels(groups, "groups", len(kept))
        counts, weights, codes = counts[kept], weights[kept], codes[kept]

        self.terms = ["intercept", *(t for c in self.covariates for t in c.terms())]
        columns = [c.columns(c.numbers) for c in self.covariates]
        design = np.column_stack([np.ones(len(weights)), *columns])
        self.mean_row = np.average(design, axis=0, weights=weights)
        keys = np.column_stack([codes, *(c.numbers for c in self.covariates)])
        _, firsts, cells = np.unique(
            keys, axis=0, return_index=True, return_inverse=True
        )
        rows = _merge_copies(counts, cells.ravel(), weights)
        if groups is None:
            clusters = np.arange(len(rows.cells))
            repeats = _independent_copies(model, rows)
        else:
            _, clusters = np.unique(codes[firsts[rows.cells]], return_inverse=True)
            repeats = np.ones(clusters.max() + 1)
        topics, overall = known_topics(model)
        matrix = projector(topics, overall)
        self.confounded = np.diag(topics @ matrix) < 1 - 1e-4
        projected = rows.counts @ matrix / row_sums(rows.counts)[:, None]
        self.centre = np.average(projected, axis=0, weights=rows.weights)
        projected = self.centre + (projected - self.centre) / stretch_of(model)
        self.regression = Regression(
            design[firsts[rows.cells]],
            self.terms,
            projected,
            rows.weights,
            clusters,
            repeats,
        )
        self.displacements = displacement_variances(model, rows.counts)

    def rows_at(self, covariate: Covariate, numbers: np.ndarray) -> np.ndarray:
        """Return the terms at some values of one covariate, the rest at their means."""
        rows, columns = (
            np.tile(self.mean_row, (len(numbers), 1)),
            covariate.columns(numbers),
        )
        start = self.terms.index(covariate.terms()[0], 1)
        rows[:, start : start + columns.shape[1]] = columns
        return rows

    def estimate(self, contrasts: np.ndarray, level: float) -> Estimates:
        """Estimate combinations of the terms, one for each row of `contrasts`."""
        check_number(level, "level", 0, 1, closed="neither")
        estimate = (contrasts @ self.regression.coefficients).T
        variances, degrees = zip(
            *map(self.regression.variances, contrasts), strict=True
        )
        sampling = np.transpose(variances)
        # If topic i lies a toward topic j, a of i's effect passes between the two.
        moved = self.displacements.T + np.diag(self.displacements.sum(axis=1))
        stretched = STRETCH_ERROR * (estimate - np.outer(self.centre, contrasts[:, 0]))
        error = np.sqrt(sampling + moved @ estimate**2 + stretched**2)
        if self.confounded.any():
            estimate[self.confounded] = error[self.confounded] = np.nan
            warnings.warn(
                f"{self.confounded.sum()} topics are copies or mixtures of each other, "
                "so words cannot tell their effects apart, and those are NaN. Fit "
                "fewer topics.",
                stacklevel=3,
            )
        margin = stdtrit(degrees, (1 + level) / 2) * error
        ratio = np.abs(estimate) / np.maximum(error, 1e-9)  # a lone topic has no error
        p_value = 2 * stdtr(degrees, -ratio)
        if np.isnan(degrees).any():
            warnings.warn(
                "Some effects rest on a single document or a single group, so their "
                "errors cannot be measured and are NaN. Merge rare levels; with "
                "groups, each level of a covariate needs at least two of them.",
                stacklevel=3,
            )
        return Estimates(estimate, error, estimate - margin, estimate + margin, p_value)


class _Rows(NamedTuple):
    """Distinct rows: words, cell of covariates, weight, and the documents merged."""

    counts: sparse.csr_array
    cells: np.ndarray
    weights: np.ndarray
    copies: np.ndarray


def _merge_copies(
    counts: sparse.csr_array, cells: np.ndarray, weights: np.ndarray
) -> _Rows:
    """Merge the rows that agree in their words, covariates and group."""
    keyed = sparse.hstack([counts, sparse.csr_array(cells[:, None] + 1.0)], "csr")
    distinct, totals = canonical_rows(keyed, weights)
    copies = totals  # whole weights may be frequencies, but fractions cannot
    if (weights % 1).any():
        _, copies = canonical_rows(keyed, np.sign(weights))
    cells = distinct.data[distinct.indptr[1:] - 1].astype(int) - 1
    return _Rows(distinct[:, :-1], cells, totals, copies)


def _independent_copies(model: Any, rows: _Rows) -> np.ndarray:
    """Count a row once, plus as many of its copies as chance would have produced."""
    independent = np.ones(len(rows.copies))
    if (copied := rows.copies > 1).any():
        keys = np.column_stack([rows.cells, row_sums(rows.counts)])
        alike = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        draws = np.bincount(alike, rows.copies)[alike[copied]]
        counts, word_topic = rows.counts[copied], topics_in_use(model)[0].T + 1e-300
        in_order = log_likelihoods(counts, proportions_of(model, counts), word_topic)
        independent[copied] += draws * np.exp(in_order + log_orderings(counts))
    return np.minimum(rows.copies, independent)


def topic_effects(
    model: Any,
    X: Any,
    covariates: Any,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    level: float = 0.95,
    splines: Sequence[str] | Mapping[str, int] | None = None,
) -> dict[str, np.ndarray]:
    """Regress the true topic proportions of documents on their covariates.

    The model is E[θ | z] = zB, for a document's proportions θ and its terms z. The
    output of `transform` is shrunk toward the average, so regressing it understates
    B, the more so the shorter the texts. This regresses a linear projection of the
    word frequencies, which is noisier but has the mean θ at any length. One fit to
    documents drawn from the model measures the bias of its topics, which is taken
    out. The errors are a sandwich estimate, plus the uncertainty of the topics.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted topic or cluster model, or a pipeline that ends in one.
    X : array-like or sparse matrix
        Documents, as `model.transform` takes them. Rows with none of the model's
        words are left out.
    covariates : DataFrame, Series, dict, array-like or None
        A value of each covariate for each row of X, matched by position. Numbers and
        booleans get a slope, and dates a slope per day. Strings and categoricals get
        a contrast of each level with the first, in their stated or else sorted
        order. Unnamed columns are "x0", "x1" and so on. With None, the intercepts
        are the topics' shares of X.
    groups : array-like of shape (n_samples,), default=None
        Labels of rows that are not independent, such as their authors. The errors
        are clustered by them.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row matters, such as survey weights. An integer weight equals
        repeating the row, and copies with the same covariates make the errors
        smaller only where chance would produce them.
    level : float, default=0.95
        The coverage of the intervals.
    splines : list of str or dict, default=None
        Covariates that enter as natural cubic splines, with 4 terms each or as many
        as the dict says. The term "day[90]" is the curve at 90, less the curve at
        the least day.

    Returns
    -------
    dict of equal-length columns
        `topic` (as in `topic_table`), `term`, `estimate`, `std_error`, `lower`,
        `upper` and `p_value`, with a row for each term of each topic in use, topic
        by topic. The first term is "intercept". An estimate of 0.05 is five points
        of proportion. P-values are two-sided, and not adjusted for their number.

    References
    ----------
    Li, Rabani, Schulman and Swamy, "Learning arbitrary statistical mixtures of
    discrete distributions", §5, for the projection. Bell and McCaffrey (2002), "Bias
    reduction in standard errors for linear regression with multi-stage samples".

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator, topic_effects
    >>> X = [[9, 4, 0, 0], [8, 5, 0, 0], [9, 5, 0, 0], [0, 0, 3, 9], [0, 0, 4, 8]]
    >>> model = SnapshotMixtureEstimator(2).fit(X)
    >>> table = topic_effects(model, X, {"desk": ["home"] * 3 + ["money"] * 2})
    >>> table["term"][:2].tolist(), table["estimate"][[1, 3]].round(1)
    (['intercept', 'desk[money]'], array([-1.,  1.]))
    """
    effects = Effects(model, X, covariates, groups, sample_weight, splines)
    estimates = effects.estimate(np.eye(len(effects.terms)), level)
    topics = topic_column(split_pipeline(model)[1])
    return {
        "topic": np.repeat(topics, len(effects.terms)),
        "term": np.tile(effects.terms, len(topics)),
        **{name: values.ravel() for name, values in estimates._asdict().items()},
    }
