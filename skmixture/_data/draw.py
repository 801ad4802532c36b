"""Drawing documents from a mixture."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmixture._data.validate import check_number
from skmixture._mixing.measure import MixingMeasure

Sources = Callable[[int], np.ndarray]


def check_lengths(n_samples: int, n_words: Any, name: str = "n_words") -> np.ndarray:
    """Return one whole, non-negative length for each document."""
    check_number(n_samples, "n_samples", 1, whole=True)
    lengths = np.asarray(n_words)
    if lengths.shape not in {(), (n_samples,)} or not np.all(
        (lengths >= 0) & (lengths % 1 == 0)
    ):
        raise ValueError(
            f"{name} must be a non-negative whole number, or one for each of the "
            f"{n_samples} documents; got {n_words!r}."
        )
    return np.broadcast_to(lengths, n_samples).astype(np.int64)


def draw_from_atoms(
    measure: MixingMeasure, lengths: np.ndarray, rng: np.random.Generator
) -> tuple[sparse.sparray, Sources]:
    """Give all of each document's words to one random atom, for `draw_documents`."""
    atoms = rng.choice(len(measure.weights), len(lengths), p=measure.weights)
    shape = (len(lengths), len(measure.weights))
    sizes = sparse.coo_array((lengths, (np.arange(len(lengths)), atoms)), shape)
    return sizes, lambda atom: measure.build(np.array([atom]))[0]


def draw_documents(
    sizes: sparse.sparray,
    distributions: Sources,
    n_features: int,
    rng: np.random.Generator,
) -> sparse.csr_matrix:
    """Draw `sizes[d, j]` words for each document d from `distributions(j)`."""
    sizes = sparse.csc_array(sizes)
    rows, words, values = ([np.zeros(0, np.int64)] for _ in range(3))
    for source in np.flatnonzero(np.diff(sizes.indptr)):
        entries = slice(sizes.indptr[source], sizes.indptr[source + 1])
        documents, lengths = sizes.indices[entries], sizes.data[entries]
        distribution = distributions(int(source))
        # A long document is cheaper to draw as counts than word by word.
        long = lengths > n_features
        table = sparse.coo_array(rng.multinomial(lengths[long], distribution))
        drawn = rng.choice(n_features, lengths[~long].sum(), p=distribution)
        rows += [
            documents[long][table.row],
            np.repeat(documents[~long], lengths[~long]),
        ]
        words += [table.col, drawn]
        values += [table.data, np.ones_like(drawn)]
    places = (np.concatenate(rows), np.concatenate(words))
    return sparse.csr_matrix(
        (np.concatenate(values), places), (sizes.shape[0], n_features)
    )
