"""Drawing the corners of the simplex in, up to the documents.

Any simplex that holds the documents fits them alike, so on long documents EM stays
where it started, with each subject split into a common part and a peculiar one. A
sparse prior prefers the tightest simplex, but EM hardly moves toward it.
"""

import numpy as np
from scipy import sparse

_PRESENT = 0.1  # a proportion
_QUANTILE = 0.1
_MIN_ROWS = 20
_TRACE = 1e-3  # a ratio that is not worth a term
_MOST_GIVEN = 0.9  # of a topic


def tighten(
    document_topic: np.ndarray, sizes: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Give each topic the words of others that nearly always come with it.

    Returns the matrices that map the words' topic counts, and the documents'.
    """
    proportions = document_topic / document_topic.sum(axis=1, keepdims=True)
    ratios = np.zeros((len(sizes), len(sizes)))  # words of topic i for each of topic j
    for j, column in enumerate(proportions.T):
        if len(rows := np.flatnonzero(column > _PRESENT)) >= _MIN_ROWS:
            rank = int(_QUANTILE * len(rows))
            ratios[:, j] = np.partition(
                proportions[rows] / column[rows, None], rank, 0
            )[rank]
    ratios = ratios - ratios.T  # what is mutual is only an even mix
    ratios[ratios < _TRACE] = 0
    ratios *= np.minimum(1, _MOST_GIVEN * sizes / (ratios @ sizes + 1e-30))[:, None]
    given = ratios * sizes / (sizes[:, None] + 1e-30)
    of_words = given + np.diag(1 - given.sum(axis=1))
    of_documents = np.diag(1 + ratios.sum(axis=0)) - ratios.T
    return sparse.csr_array(of_words, dtype="f4"), sparse.csr_array(
        of_documents, dtype="f4"
    )
