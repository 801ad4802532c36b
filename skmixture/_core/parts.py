"""The finer model that a stream keeps, of which each component is a group of parts.

Counts can be added up but never taken apart again, and the rows are gone. So a stream
learns more parts than it shows. New parts are born from the rows that are explained
worst, the cheapest mergers make room for them, and further mergers, which are only
shown and so can be taken back, give the components. This is the two-level scheme of
stream clustering.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from skmixture._core.agglomerate import agglomerate, merging_matrix
from skmixture._core.jit import kernel
from skmixture._core.persist import Value
from skmixture._data.rows import row_sums

NEWBORN = -1
_MAX_SPARES = 64
_RARE = 5  # occurrences; the pairs of a rarer word count for less
_LAST_RESORT = 1e13
_LOYALTY = 0.8  # on the cost of merging parts of one component


def count_spares(n_components: int) -> int:
    """Return how many more parts than components a stream keeps."""
    return min(6 + n_components // 2, _MAX_SPARES) * (n_components > 1)


class Vocabulary(NamedTuple):
    """The `columns` of X of a model and a batch, and the places there of each's."""

    columns: np.ndarray
    known: np.ndarray
    batch: np.ndarray

    @classmethod
    def of(cls, known: np.ndarray, batch: np.ndarray) -> Self:
        places = np.searchsorted(known, batch)
        new = known[places % len(known)] != batch
        columns = np.insert(known, places[new], batch[new])
        places += new.cumsum() - new
        return cls(columns, np.delete(np.arange(len(columns)), places[new]), places)


@dataclass(frozen=True, eq=False)
class Parts(Value):
    """Totals over all the documents of a stream, for each part.

    Attributes
    ----------
    counts : float32 ndarray of shape (n_seen, n_parts)
        Expected counts, in whole words, over the vocabulary of the emission.
    sizes : ndarray of shape (n_parts,)
        The documents' worth.
    overlaps : ndarray of shape (n_parts, n_parts)
        Σ θ θᵀ over documents, for proportions or responsibilities θ.
    owners : ndarray of shape (n_parts,)
        The slot of each part's component, or `NEWBORN`.
    alphas : ndarray of shape (n_kinds, n_parts)
        The prior of a topic model, whose Dirichlets add up as the parts do.
    """

    counts: np.ndarray
    sizes: np.ndarray
    overlaps: np.ndarray
    owners: np.ndarray
    alphas: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, sizes: np.ndarray, slots: np.ndarray) -> Self:
        """Make a part of each component, none of which is known to overlap."""
        return cls(counts, sizes, np.diag(sizes), slots, np.zeros((0, len(sizes))))

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of words in each part."""
        return (np.ones(len(self.counts), np.float32) @ self.counts).astype(float)

    def counts_in_batch(self, words: Vocabulary) -> np.ndarray:
        """Return the counts of the batch's words."""
        rows = np.searchsorted(words.known, words.batch) % len(words.known)
        counts = self.counts[rows]
        counts[words.known[rows] != words.batch] = 0
        return counts

    def blended(
        self,
        keep: float,
        words: Vocabulary,
        counts: np.ndarray,
        sizes: np.ndarray,
        overlaps: np.ndarray,
    ) -> Self:
        """Scale the totals by `keep`, and take in a batch, which may have more parts.

        `counts` replace those of the batch's words; the others are added.
        """
        n_old, size = len(self.sizes), len(sizes)
        table = np.zeros((len(words.columns), size), np.float32)
        table[words.known, :n_old] = (
            self.counts if keep == 1 else np.float32(keep) * self.counts
        )
        table[words.batch] = counts[:, :size]
        sizes, overlaps = sizes.copy(), overlaps.copy()
        sizes[:n_old] += keep * self.sizes
        overlaps[:n_old, :n_old] += keep * self.overlaps
        owners = np.append(self.owners, np.full(size - n_old, NEWBORN))
        return type(self)(table, sizes, overlaps, owners, np.zeros((0, size)))

    def added_up(self, labels: np.ndarray, owners: np.ndarray) -> Self:
        """Make one part, of the given owner, from those with each label."""
        plan = np.eye(len(owners))[labels]
        counts = np.zeros((len(self.counts), len(owners)), np.float32)
        _add_columns(self.counts, labels, counts)
        overlaps = plan.T @ self.overlaps @ plan
        return type(self)(
            counts, self.sizes @ plan, overlaps, owners, self.alphas @ plan
        )

    def components(self) -> Self:
        """Add up the parts of each component, in the order of the slots."""
        slots, labels = np.unique(self.owners, return_inverse=True)
        if np.array_equal(slots, self.owners):
            return self
        return self.added_up(labels, slots)


@kernel
def _add_columns(table: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for word in range(len(table)):
        for column in range(len(labels)):
            out[word, np.uint64(labels[column])] += table[word, column]


def group_rows(
    counts: sparse.csr_array, surprise: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Label rows by the nearest of a few seeds, which surprise and lie far apart."""
    roots = counts.sqrt()
    roots.data /= np.repeat(np.sqrt(row_sums(counts)), np.diff(counts.indptr))
    seeds = np.argsort(rng.exponential(size=len(surprise)) / surprise)[: 16 + 2 * most]
    affinities = (roots @ roots[seeds].T).astype(np.float32).toarray()
    chosen, nearest = [], np.zeros((len(surprise), 1), np.float32)
    for _ in range(min(most, len(seeds))):
        # The seed that brings the most rows nearer than the earlier seeds did.
        chosen.append((surprise @ np.maximum(affinities - nearest, 0)).argmax())
        nearest = np.maximum(nearest, affinities[:, chosen[-1:]])
    return np.unique(affinities[:, chosen].argmax(axis=1), return_inverse=True)[1]


class Groups(NamedTuple):
    """Parts on their way to being merged, by totals that add up as they do.

    `grams` has two matrices: how often two groups meet in two occurrences of a word,
    and in a document. `labels` has the group of each part.
    """

    sizes: np.ndarray
    lengths: np.ndarray
    grams: np.ndarray
    owners: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, parts: Parts) -> Self:
        """Make a group of each part."""
        counts = parts.counts
        totals = counts @ np.ones(counts.shape[1], np.float32)
        weights = 1 / np.sqrt(totals + _RARE)[:, None]
        table = counts * weights
        by_word = (table.T @ table).astype(float)
        # An occurrence does not meet itself.
        selves = np.einsum("ij,ij->j", table, np.minimum(table, weights))
        np.fill_diagonal(by_word, np.maximum(by_word.diagonal() - selves, 0))
        grams = np.array([by_word, parts.overlaps]) + 1e-30
        labels = np.arange(len(parts.sizes))
        return cls(parts.sizes + 1e-30, parts.lengths, grams, parts.owners, labels)

    def mixing(self) -> np.ndarray:
        """Return how far each two groups share their words, and their documents.

        That is Gini's impurity of the choice between them, given the word or document,
        over that given neither: 0 if they never meet, and 1 if it tells nothing.
        """
        firsts = self.grams.diagonal(0, 1, 2)[:, :, None] + self.grams
        return np.minimum(self.grams / firsts + self.grams / firsts.mT, 1)

    def merged(self, pairs: np.ndarray) -> "Groups":
        """Join disjoint pairs; each goes to the owner of its larger old group."""
        plan, owners = merging_matrix(len(self.sizes), pairs), self.owners.copy()
        (kept, gone), claims = pairs.T, self.sizes * (self.owners != NEWBORN)
        owners[kept] = owners[np.where(claims[kept] < claims[gone], gone, kept)]
        rest, grams = np.delete(np.arange(len(owners)), gone), self.grams.copy()
        grams[:, kept] += grams[:, gone]
        grams[:, :, kept] += grams[:, :, gone]
        return Groups(
            self.sizes @ plan,
            self.lengths @ plan,
            grams.take(rest, 1).take(rest, 2),
            owners[rest],
            plan.argmax(axis=1)[self.labels],
        )


class Rules(NamedTuple):
    """How a family's parts are merged.

    Attributes
    ----------
    costs : callable
        Of merging each two groups.
    needless : callable
        Given groups and those costs, returns disjoint pairs not to be shown apart.
    n_components : int
        The most components.
    n_fixed : int
        So many of the first slots are never merged with each other, or moved.
    """

    costs: Callable[[Groups], np.ndarray]
    needless: Callable[[Groups, np.ndarray], np.ndarray]
    n_components: int
    n_fixed: int = 0


def regroup(parts: Parts, rules: Rules) -> Parts:
    """Merge the surplus parts, and give those that are left their components."""

    def costs(groups: Groups) -> np.ndarray:
        matrix = rules.costs(groups)
        matrix *= np.where(groups.owners[:, None] == groups.owners, _LOYALTY, 1)
        # A named topic takes in another part only if there is no other place for it.
        matrix[: rules.n_fixed] += _LAST_RESORT
        matrix[:, : rules.n_fixed] += _LAST_RESORT
        matrix[: rules.n_fixed, : rules.n_fixed] = np.inf
        return matrix

    def sparing_newborns(groups: Groups) -> np.ndarray:
        young = (groups.owners == NEWBORN) & (groups.sizes > 0.3)  # else stillborn
        return costs(groups) + 1e12 * (young[:, None] | young)

    groups, k = Groups.of(parts), rules.n_components
    if len(parts.sizes) > (n_parts := k + count_spares(k)):
        groups = agglomerate(groups, n_parts, sparing_newborns, Groups.merged)
        parts = parts.added_up(groups.labels, groups.owners)
        groups = groups._replace(labels=np.arange(n_parts))
    groups = agglomerate(groups, k, costs, Groups.merged)
    while len(pairs := rules.needless(groups, costs(groups))):
        groups = groups.merged(pairs)
    slots = _find_slots(parts, groups.labels, rules)
    return replace(parts, owners=slots[groups.labels])


def _find_slots(parts: Parts, labels: np.ndarray, rules: Rules) -> np.ndarray:
    """Keep the most documents in their slots; new groups take the first free."""
    stays = np.zeros((labels.max() + 1, rules.n_components))
    old = parts.owners != NEWBORN
    np.add.at(stays, (labels[old], parts.owners[old]), parts.sizes[old])
    stays[labels[: rules.n_fixed], np.arange(rules.n_fixed)] = 2 * parts.sizes.sum()
    stays -= 1e-9 * np.outer(
        np.bincount(labels, parts.sizes), np.arange(stays.shape[1])
    )
    return linear_sum_assignment(stays, maximize=True)[1]
