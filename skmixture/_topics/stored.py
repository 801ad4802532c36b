"""Topic models stored in format 0, which predict as they did until they are updated."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, gammaln, logsumexp, rel_entr, softmax, xlog1py

from skmixture._core.threads import ThreadMap
from skmixture._data.rows import keep_columns, narrow_rows, row_sums
from skmixture._data.runs import map_rows
from skmixture._mixing.measure import onto_simplex
from skmixture._mixing.tables import Rows, Words
from skmixture._topics.model import TopicModel
from skmixture._topics.sweep import Documents, Sweeps, sweep


@dataclass(frozen=True, eq=False, kw_only=True)
class AtomsAndBackground(TopicModel):
    """Exact `atoms`, and a Dirichlet `background` scored by a variational bound.

    In posteriors, the bound gains `slack` nats for each further topic that is present.
    """

    background: np.ndarray
    slack: float

    @property
    def components(self) -> np.ndarray:
        return self.emission.components

    @property
    def weights(self) -> np.ndarray:
        atoms, delta = self.described, self.background_weight
        mean = delta * self.background / self.background.sum()
        return mean + (1 - delta) * atoms.weights @ atoms.proportions

    @property
    def concentration(self) -> np.ndarray:
        return self.background

    def transform(
        self, counts: sparse.csr_array, thread_map: ThreadMap, normalize: bool = True
    ) -> np.ndarray:
        means = self._posteriors(counts / self.word_size, thread_map)[:, 1:]
        lengths = row_sums(keep_columns(counts, self.emission.vocabulary))
        return (
            means if normalize else means * (lengths + self.background.sum())[:, None]
        )

    def log_probability(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        known = keep_columns(counts, self.emission.vocabulary)
        return (
            self.emission.log_unseen(counts, known)
            + self._posteriors(counts, thread_map)[:, 0]
        )

    def _posteriors(
        self, counts: sparse.csr_array, thread_map: ThreadMap
    ) -> np.ndarray:
        """Return each row's log-probability, and then its mean proportions."""
        counts, words = narrow_rows(counts, self.emission.vocabulary)
        columns, atoms, delta = (
            self.emission.vocabulary[words],
            self.described,
            self.background_weight,
        )
        axes = (
            self.basis.components[: self.basis.n_kept]
            if atoms.in_basis
            else self.emission.components
        )
        table = np.log(np.maximum(axes.T[columns] @ atoms.coordinates.T, 1e-300))
        word_topic = self.emission.components.T[columns]

        def infer(rows: sparse.csr_array) -> np.ndarray:
            joint = rows @ table + np.log(
                np.maximum(atoms.weights * (1 - delta), 1e-300)
            )
            by_atoms = logsumexp(joint, axis=1)
            found, presence, bound = _bound(rows, word_topic, self.background)
            odds = bound + np.log(delta) - by_atoms
            part = expit(odds + self.slack * np.maximum(presence.sum(axis=1) - 1, 0))[
                :, None
            ]
            means = (1 - part) * (softmax(joint, axis=1) @ atoms.proportions)
            means += part * onto_simplex(found + self.background)
            return np.column_stack([by_atoms + np.logaddexp(0, odds), means])

        width = (
            len(atoms.weights) + len(self.background) * counts.nnz // counts.shape[0]
        )
        return map_rows(infer, counts, thread_map, width)


def _bound(
    rows: sparse.csr_array, word_topic: np.ndarray, alpha: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return topic counts, their probabilities of not being zero, and the bound."""
    documents, lengths, sizes = (
        Documents.blank(rows.shape[0], alpha),
        row_sums(rows),
        np.diff(rows.indptr),
    )
    sweep(Rows.of(rows, None), Words.fixed(word_topic), documents, Sweeps(30, 0.6))
    counts = documents.latest[:, : len(alpha)] * ((sizes > 1) | (lengths > 1))[:, None]
    counts, emissions = counts.repeat(sizes, axis=0), word_topic[rows.indices]
    one_word = np.minimum(rows.data, 1)[:, None]
    own = one_word * onto_simplex((counts + alpha) * emissions)
    parts = onto_simplex((np.maximum(counts - own, 0) + alpha) * emissions)
    by_row = sparse.csr_array(
        (rows.data, np.arange(rows.nnz), rows.indptr), (len(sizes), rows.nnz)
    )
    found, absence = by_row @ parts, by_row @ xlog1py(1 / one_word, -parts * one_word)
    presence = np.clip(-np.expm1(absence), 1e-300, None)
    rises = gammaln(alpha + np.maximum(found / presence, 1)) - gammaln(alpha)
    bound = (presence * rises).sum(axis=1) - by_row @ rel_entr(parts, emissions).sum(
        axis=1
    )
    return (
        found,
        presence,
        bound - gammaln(alpha.sum() + lengths) + gammaln(alpha.sum()),
    )
