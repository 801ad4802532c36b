"""The corpora of the topic benchmarks, and the two tasks of prediction."""

from pathlib import Path

import numpy as np
from scipy import sparse

TOPICS = {
    "msweb": [10],
    "groceries": [10],
    "searchsnippets": [20],
    "poliblog": [20],
    "ap": [50],
    "20ng": [20, 100],
    "wordnet": [50],
    "nips": [50],
    "pbmc": [10],
}
MAX_TEST_ROWS = 5000


def cases(names):
    """Read NAME:K arguments; without any, give the ten usual cases."""
    given = [(name, int(k)) for name, k in (text.split(":") for text in names)]
    return given or [(name, k) for name, ks in TOPICS.items() for k in ks]


def load(folder, name):
    return sparse.csr_matrix(sparse.load_npz(Path(folder) / f"{name}.npz"))


def show(X, n_shown):
    """Split each row into `n_shown(length)` random words and the rest, both filled."""
    lengths = np.ravel(X.sum(axis=1))
    rows = np.repeat(np.arange(X.shape[0]), lengths)
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), rows))
    words = np.repeat(X.indices, X.data)[order]
    chosen = (
        np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
        < n_shown(lengths)[rows]
    )
    shown = sparse.csr_matrix(
        (chosen[chosen] * 1, (rows[chosen], words[chosen])), X.shape
    )
    usable = (n_shown(lengths) > 0) & (n_shown(lengths) < lengths)
    return shown[usable], (X - shown)[usable]


def tasks(test):
    test = test[:MAX_TEST_ROWS]
    return {
        "half": show(test, lambda lengths: lengths // 2),
        "five": show(test, lambda lengths: np.minimum(lengths - 1, 5)),
    }


def perplexity(hidden, proportions, topics):
    proportions = proportions / proportions.sum(axis=1, keepdims=True)
    word_topic = np.ascontiguousarray((topics / topics.sum(axis=1, keepdims=True)).T)
    entries = hidden.tocoo()
    probabilities = np.einsum(
        "ij,ij->i", proportions[entries.row], word_topic[entries.col]
    )
    return float(np.exp(-(entries.data @ np.log(probabilities)) / entries.data.sum()))
