"""Reading two columns as coins."""

import warnings

import numpy as np
from scipy import sparse

from skmixture._data.rows import as_documents
from skmixture._data.thinning import thin
from skmixture._rates.tallies import Tallies, tally


def trials_to_tails(counts: sparse.csr_array) -> sparse.csr_array:
    """Turn (successes, trials) into (heads, tails)."""
    if counts.shape[1] != 2:
        raise ValueError(
            "input='trials' needs two columns, (successes, trials), but X has "
            f"{counts.shape[1]}."
        )
    successes, trials = counts.toarray().T
    if (rows := np.flatnonzero(successes > trials)).size:
        row = rows[0]
        raise ValueError(
            f"X has more successes than trials in row {row}: {successes[row]:.15g} of "
            f"{trials[row]:.15g}. With input='trials' the columns are (successes, "
            "trials), in that order."
        )
    return _as_counts(successes, trials - successes)


def _as_counts(heads: np.ndarray, tails: np.ndarray) -> sparse.csr_array:
    values = np.column_stack([heads, tails]).ravel()
    entries = np.arange(len(values) + 1, dtype=np.int32)
    counts = sparse.csr_array(
        (values, entries[:-1] & 1, entries[::2].copy()), shape=(len(heads), 2)
    )
    counts.eliminate_zeros()
    return counts


def warn_if_trials(counts: sparse.csr_array) -> None:
    """Warn if what was given as tails looks like a fixed number of trials."""
    first, second = counts.toarray().T
    if np.ptp(second) == 0 and first.max() <= second[0] and len(np.unique(first)) > 2:
        warnings.warn(
            f"The second column is always {second[0]:g} and never below the first. If "
            'the columns are (successes, trials), pass input="trials": they are being '
            "read as (heads, tails).",
            stacklevel=3,
        )


def tally_columns(
    counts: sparse.csr_array,
    weights: np.ndarray,
    aperture: int | None,
    rng: np.random.Generator,
) -> Tallies:
    """Merge and thin two columns of counts.

    Unlike a giant document, a coin with many flips keeps its whole weight: it is
    still one draw from the prior.
    """
    tallies = _tally_rows(counts, as_documents(weights))
    if not len(tallies.weights):
        raise ValueError("X has no counts: every row has no flips or zero weight.")
    if aperture is None:
        return tallies
    counts, weights = thin(_as_counts(*tallies[:2]), tallies.weights, aperture, rng)
    return _tally_rows(counts, weights)


def _tally_rows(counts: sparse.csr_array, weights: np.ndarray) -> Tallies:
    heads, tails = counts.toarray().T
    return tally(heads, tails, weights)
