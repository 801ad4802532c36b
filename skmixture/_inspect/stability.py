"""How well topics come back when the documents are drawn again."""

from typing import Any

import numpy as np
from scipy import sparse

from skmixture._data.rows import canonical_rows, used_columns
from skmixture._data.validate import MAX_INDEX, check_number, make_generator
from skmixture._inspect.likeness import directions_of, pair_up
from skmixture._inspect.reading import fit_again, read_input, word_names


def topic_stability(
    model: Any, X: Any, n_resamples: int = 10, *, random_state: Any = 0
) -> np.ndarray:
    """Measure how well each topic comes back in fits to random halves of X.

    A half drawn without replacement varies about the whole as much as a bootstrap
    resample does, but has no copies to overfit and half the rows. Each fit starts
    afresh with the model's own settings: one started from the model's topics would
    keep even those that are accidents.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted model with `components_`, or a pipeline that ends in one. It is not
        changed, and a pipeline's earlier steps are not fitted again.
    X : array-like or sparse matrix
        The documents that it was fitted to, as `model.transform` takes them.
    n_resamples : int, default=10
        How many halves.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the halves and their fits.

    Returns
    -------
    ndarray of shape (n_components_in_use,)
        For each row of `topic_table`, the mean similarity to its partner under
        `match_topics`, from 0 to 1. A fit that gives it no partner counts as 0.

    References
    ----------
    Meinshausen and Bühlmann (2010), "Stability selection", for the use of halves.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator, topic_stability
    >>> from skmixture.datasets import make_blocks
    >>> X, _ = make_blocks()
    >>> topic_stability(SnapshotMixtureEstimator(3).fit(X), X, 2).round(1)
    array([1., 1., 1.])
    """
    check_number(n_resamples, "n_resamples", 1, whole=True)
    fitted, _, counts = read_input(model, X)
    distinct, copies = canonical_rows(counts, np.ones(counts.shape[0]))
    rows = np.repeat(np.arange(len(copies)), copies.astype(int))
    if len(rows) < 2:
        raise ValueError(f"X has {len(rows)} non-empty rows, too few to halve.")
    rng, own = make_generator(random_state), directions_of(fitted)
    words, total = word_names(model), np.zeros(len(own))
    for resample in range(n_resamples):
        # Both halves of each split are used, so every row counts equally often.
        rows = rows[::-1] if resample % 2 else rng.permutation(rows)
        half = distinct[rows[: len(rows) // 2]]
        refit = fit_again(
            fitted,
            half,
            keywords=_themes_in(half, getattr(fitted, "keywords", None), words),
            random_state=int(rng.integers(MAX_INDEX)),
            vocabulary=words,  # for keywords, since the rows are bare
        )
        matched, _, similarity = pair_up(own, directions_of(refit))
        total[matched] += similarity
    return total / n_resamples


def _themes_in(counts: sparse.csr_array, keywords: Any, words: Any) -> Any:
    """Keep the named topics that have a keyword in these rows; the rest become free."""
    if not keywords:
        return keywords
    present = set(words[used_columns(counts)])
    return {
        name: given for name, given in keywords.items() if not present.isdisjoint(given)
    } or None
