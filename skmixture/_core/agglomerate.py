"""Greedy agglomeration under any cost of merging."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

NO_PAIRS = np.zeros((0, 2), np.intp)
_NEIGHBOURS = 3  # among which a group may find its partner


class Sized(Protocol):
    """Groups, with a size for each."""

    @property
    def sizes(self) -> np.ndarray: ...


Groups = TypeVar("Groups", bound=Sized)


def agglomerate(
    groups: Groups,
    n_groups: int,
    costs: Callable[[Groups], np.ndarray],
    merge: Callable[[Groups, np.ndarray], Groups],
    rate: float = 0.0,
) -> Groups:
    """Merge the cheapest pairs until at most `n_groups` are left.

    `costs` gives the symmetric matrix of what each merger would lose, and `merge`
    joins disjoint pairs. A round joins one pair, and `rate` more for each group.
    """
    while (size := len(groups.sizes)) > n_groups:
        n_pairs = min(size - n_groups, 1 + int(rate * size))
        matrix, pairs = costs(groups), NO_PAIRS
        # A few groups can be the nearest of all others, which must then look further.
        while 2 * len(pairs) < n_pairs:
            rest = np.delete(np.arange(size), pairs.ravel())
            more = cheapest_pairs(matrix[np.ix_(rest, rest)] if len(pairs) else matrix)
            pairs = np.vstack([pairs, rest[more]])
        groups = merge(groups, pairs[:n_pairs])
    return groups


def cheapest_pairs(costs: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
    """Pair off groups, the cheapest pair first and the lower index first in each.

    With the mask `wanted`, every pair holds one of those groups.
    """
    seekers = np.arange(len(costs)) if wanted is None else np.flatnonzero(wanted)
    if len(costs) < 2 or not len(seekers):
        return NO_PAIRS
    offers, places = costs[seekers], np.arange(len(seekers))
    choices = [seekers]
    for _ in range(min(_NEIGHBOURS, len(costs) - 1)):
        offers[places, choices[-1]] = np.inf
        choices.append(offers.argmin(axis=1))
    seekers, partners = np.tile(seekers, len(choices) - 1), np.concatenate(choices[1:])
    order = np.argsort(costs[seekers, partners], kind="stable")
    taken: set[int] = set()
    pairs = []
    for pair in zip(seekers[order].tolist(), partners[order].tolist(), strict=True):
        if taken.isdisjoint(pair):
            taken.update(pair)
            pairs.append(sorted(pair))
    return np.array(pairs, np.intp)


def merging_matrix(n_groups: int, pairs: np.ndarray) -> np.ndarray:
    """Return the 0/1 matrix, old groups x new, that adds up each pair."""
    matrix = np.eye(n_groups)
    matrix[pairs[:, 1], pairs[:, 0]] = 1
    return np.delete(matrix, pairs[:, 1], axis=1)
