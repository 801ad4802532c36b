"""A fitted model's components, as a table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skmixture._data.rows import row_sums
from skmixture._data.validate import check_number
from skmixture._inspect.reading import (
    in_use,
    proportions_of,
    read_input,
    split_pipeline,
    topic_column,
    topic_weights,
    topics_in_use,
)
from skmixture._inspect.words import (
    largest,
    mean_npmi,
    rank_words,
    topic_names,
)

_DISTINCTIVE = 0.4  # a relevance low enough to say what the top words do not


def topic_table(
    model: Any,
    X: Any = None,
    *,
    vocabulary: ArrayLike | dict[str, int] | None = None,
    n_words: int = 10,
    n_documents: int = 3,
) -> dict[str, Any]:
    """Describe each topic or cluster in use, in a row of a table.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted model with `components_`, or a pipeline that ends in one.
    X : array-like or sparse matrix, default=None
        Documents, as `model.transform` takes them. Without them the table has no
        `coherence` and no `best_documents`.
    vocabulary : array-like or dict, default=None
        As in `top_words`.
    n_words : int, default=10
        How many words to list, and to judge coherence and exclusivity by.
    n_documents : int, default=3
        How many documents to list.

    Returns
    -------
    dict of equal-length columns
        Ready for ``pandas.DataFrame`` or ``polars.DataFrame``.

        topic
            The row of `components_`, or, if any topic is named, the name of its
            column in the output of `transform`.
        name
            The name that you gave it, or its number and three words.
        share
            Its weight in the training documents.
        top_words, distinctive_words
            Lists: `top_words` at a relevance of 1, and of 0.4.
        coherence
            `metrics.coherence` in X.
        exclusivity
            The mean over its top words of their probability here, over the sum of
            their probabilities in all k topics: 1 if no other topic uses them, and
            1 / k if all use them alike.
        best_documents
            Lists of positions in X, of the rows that belong to it most.

    Examples
    --------
    >>> from skmixture import SnapshotMixtureEstimator, topic_table
    >>> X = [[9, 4, 0, 0], [8, 5, 0, 0], [9, 5, 0, 0], [0, 0, 3, 9], [0, 0, 4, 8]]
    >>> model = SnapshotMixtureEstimator(2).fit(X)
    >>> words = ["cat", "dog", "bond", "stock"]
    >>> table = topic_table(model, X, vocabulary=words, n_words=2)
    >>> table["top_words"]
    [['cat', 'dog'], ['stock', 'bond']]
    """
    check_number(n_words, "n_words", 2, whole=True)
    check_number(n_documents, "n_documents", 1, whole=True)
    _, fitted = split_pipeline(model)
    used, (topics, _) = in_use(fitted), topics_in_use(fitted)
    best = largest(topics, n_words)
    own = np.take_along_axis(topics, best, axis=1)
    top, distinctive = (
        rank_words(model, vocabulary, n_words, relevance)[0][used].tolist()
        for relevance in (1, _DISTINCTIVE)
    )
    table = {
        "topic": topic_column(fitted),
        "name": topic_names(model, vocabulary),
        "share": topic_weights(fitted)[used],
        "top_words": top,
        "distinctive_words": distinctive,
        "exclusivity": (own / np.maximum(topics.sum(axis=0)[best], 1e-300)).mean(1),
    }
    if X is not None:
        _, _, counts = read_input(model, X)
        table["coherence"] = mean_npmi(topics, counts, n_words)
        proportions = proportions_of(fitted, counts).T
        proportions[:, row_sums(counts) == 0] = -1  # an empty row is given the prior
        table["best_documents"] = largest(proportions, n_documents).tolist()
    return table
