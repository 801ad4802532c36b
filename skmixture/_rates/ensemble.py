"""Several priors that the data allow, on common cells and atoms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skmixture._core.persist import Value
from skmixture._rates.prior import Prior
from skmixture._rates.tallies import RIGHT_ANGLE, log_probabilities, to_bias


class Pieces(NamedTuple):
    """An ensemble with its background, as kernels read it: rising and without gaps.

    `table` has each piece's ends, mean mass, bias, log(bias) and log(1 - bias),
    and an atom's standard error and rank. `ratios` is pieces x members: their masses
    over the mean.
    """

    table: np.ndarray
    ratios: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Ensemble(Value):
    """Weighted priors, each a histogram plus atoms, in angle.

    Attributes
    ----------
    weights : ndarray of shape (n_members,)
    edges : ndarray of shape (n_cells + 1,)
        From 0 to pi / 2.
    cell_masses : ndarray of shape (n_members, n_cells)
    atoms : ndarray of shape (n_atoms,)
    atom_masses : ndarray of shape (n_members, n_atoms)
    errors : ndarray of shape (n_atoms,)
        The standard errors of the atoms' places.
    """

    weights: np.ndarray
    edges: np.ndarray
    cell_masses: np.ndarray
    atoms: np.ndarray
    atom_masses: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, prior: Prior, errors: np.ndarray | float = 0.0) -> Self:
        """Make an ensemble of one."""
        edges = np.unique(np.r_[0, prior.left, prior.right, RIGHT_ANGLE])
        cells = np.maximum(np.diff(prior.density_cdf(edges)), 0)
        atoms, _, masses = prior.take(prior.is_atom)
        errors = errors + np.zeros(len(atoms))
        return cls(np.ones(1), edges, cells[None], atoms, masses[None], errors)

    def regridded(self, edges: np.ndarray) -> np.ndarray:
        """Return each member's mass between other edges, atoms left out."""
        below = np.cumsum(np.pad(self.cell_masses, [(0, 0), (1, 0)]), axis=1)
        return np.diff([np.interp(edges, self.edges, each) for each in below])

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Ensemble":
        """Apply a rising map to the angles. Cells that it flattens become atoms."""
        places = move(self.edges)
        is_flat = np.diff(places) <= 0
        edges = np.unique(np.r_[0, places, RIGHT_ANGLE])
        cells = np.zeros((len(self.weights), len(edges) - 1))
        kept = np.searchsorted(edges, places[:-1][~is_flat])
        cells[:, kept] = self.cell_masses[:, ~is_flat]
        ends, which = np.unique(places[:-1][is_flat], return_inverse=True)
        flat = self.cell_masses[:, is_flat] @ (which[:, None] == np.arange(len(ends)))
        atoms = move(self.atoms)
        up, down = move(self.atoms + self.errors), move(self.atoms - self.errors)
        return Ensemble(
            self.weights,
            edges,
            cells,
            np.r_[atoms, ends],
            np.hstack([self.atom_masses, flat]),
            np.r_[np.maximum(up - atoms, atoms - down), 0 * ends],
        )

    def pieces(self, background: Prior) -> Pieces:
        """Mix a gapless `background` into each member, which keeps the other mass."""
        cuts = np.unique(np.r_[self.edges, self.atoms, background.right])
        cell = np.searchsorted(self.edges, cuts[:-1], side="right") - 1
        cells = self.cell_masses[:, cell] * np.diff(cuts) / np.diff(self.edges)[cell]
        masses = (1 - background.masses.sum()) * np.hstack([self.atom_masses, cells])
        cell = np.searchsorted(background.right, cuts[:-1], side="right")
        density = background.masses / (background.right - background.left)
        masses[:, len(self.atoms) :] += density[cell] * np.diff(cuts)

        left, right = np.r_[self.atoms, cuts[:-1]], np.r_[self.atoms, cuts[1:]]
        mean, centres = self.weights @ masses, (left + right) / 2
        columns = [left, right, mean, to_bias(centres), *log_probabilities(centres)]
        table = np.column_stack([*columns, np.r_[self.errors, 0 * cuts[1:]]])
        order = np.lexsort((right, left))
        order = order[mean[order] > 0]
        ratios = np.ascontiguousarray((masses[:, order] / mean[order]).T)
        ranks = np.cumsum(left[order] == right[order]) - 1
        return Pieces(
            np.column_stack([table[order], ranks]), ratios, np.array(self.weights)
        )
