"""A discrete measure on the simplex."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skmixture._core.persist import PubliclyPickled
from skmixture._data.validate import check_number, make_generator

_CHUNK = 2**22  # numbers held at once when atoms are built


def onto_simplex(points: np.ndarray) -> np.ndarray:
    """Move each row to an L1-nearest distribution: LRSS's final adjustment."""
    points = np.maximum(points, 0)
    sums = points.sum(axis=1)
    points[sums == 0], sums[sums == 0] = 1, points.shape[1]
    points /= sums[:, None]
    return points


class MixingMeasure(PubliclyPickled):
    """A probability distribution over distributions of words, with finite support.

    Parameters
    ----------
    atoms : array-like of shape (n_atoms, n_words)
        Each row is a distribution over words.
    weights : array-like of shape (n_atoms,), default=None
        Probability of each atom, normalised to sum to 1. Equal by default.
    components : array-like of shape (n_components, n_words), default=None
        If given, `atoms` has shape (n_atoms, n_components) and holds coordinates:
        the atoms are ``atoms @ components``, clipped at zero and normalised.

    Attributes
    ----------
    weights : ndarray of shape (n_atoms,)
        Probability of each atom.
    coordinates : ndarray of shape (n_atoms, n_components)
        The atoms in terms of `components`; the atoms themselves if that is None.
    components : ndarray of shape (n_components, n_words) or None
        The other factor of the atoms.

    Examples
    --------
    >>> from skmixture import MixingMeasure
    >>> measure = MixingMeasure([[1.0, 0.0], [0.5, 0.5]], [0.2, 0.8])
    >>> measure.mean()
    array([0.6, 0.4])
    >>> measure.sample(3, random_state=0).shape
    (3, 2)
    """

    def __init__(
        self,
        atoms: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        components: ArrayLike | None = None,
    ) -> None:
        self.coordinates = check_array(
            atoms, dtype=float, copy=True, input_name="atoms"
        )
        self.components = None if components is None else np.asarray(components, float)
        n_atoms, width = self.coordinates.shape
        if self.components is None:
            sums = self.coordinates.sum(axis=1)
            if self.coordinates.min() < -1e-9 or np.abs(sums - 1).max() > 1e-4:
                raise ValueError("Each row of atoms must be non-negative and sum to 1.")
        elif self.components.ndim != 2 or len(self.components) != width:
            raise ValueError(
                f"atoms has {width} coordinates, but components has shape "
                f"{self.components.shape}."
            )
        weights = np.ones(n_atoms) if weights is None else np.asarray(weights, float)
        if weights.shape != (n_atoms,):
            raise ValueError(
                f"weights has shape {weights.shape}, expected ({n_atoms},)."
            )
        if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError("weights must be finite, non-negative and not all zero.")
        self.weights = weights / weights.sum()

    @property
    def n_words(self) -> int:
        """The size of the vocabulary."""
        return (self.coordinates if self.components is None else self.components).shape[
            1
        ]

    @property
    def atoms(self) -> np.ndarray:
        """The distributions over words, of shape (n_atoms, n_words), built anew."""
        return self.build(slice(None))

    def build(self, which: slice | np.ndarray) -> np.ndarray:
        """Return ``atoms[which]`` without building the other atoms."""
        points = self.coordinates[which]
        return onto_simplex(
            points if self.components is None else points @ self.components
        )

    def chunks(self) -> list[slice]:
        """Return slices of the atoms, each small enough to `build` at once."""
        step = max(1, _CHUNK // self.n_words)
        return [
            slice(start, start + step) for start in range(0, len(self.weights), step)
        ]

    def mean(self) -> np.ndarray:
        """Return the expected distribution over words, of shape (n_words,)."""
        points, axes = self.coordinates, self.components
        if axes is not None and min(points.min(), axes.min()) >= 0:
            sums = points @ axes.sum(axis=1)
            if sums.all():  # nothing is clipped, so no atom need be built
                return (self.weights / sums) @ points @ axes
        mean = np.zeros(self.n_words)
        for chunk in self.chunks():
            mean += self.weights[chunk] @ self.build(chunk)
        return mean

    def sample(self, n: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw distributions over words.

        Parameters
        ----------
        n : int, default=1
            How many to draw.
        random_state : int, RandomState, Generator or None, default=None
            The source of randomness.

        Returns
        -------
        ndarray of shape (n, n_words)
            One atom in each row.
        """
        check_number(n, "n", 0, whole=True)
        rng = make_generator(random_state)
        return self.build(rng.choice(len(self.weights), n, p=self.weights))

    def __repr__(self) -> str:
        return f"<MixingMeasure: {len(self.weights)} atoms over {self.n_words} words>"
