"""The prior over proportions: a mixture of Dirichlets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skmixture._core.kmeans import cell_means, cluster
from skmixture._core.persist import Value
from skmixture._core.tall import times
from skmixture._core.threads import ThreadMap
from skmixture._mixing.tables import Components, Effort, Rows, Words
from skmixture._mixing.weigh import weigh

INFERENCE = Effort(max_words=512, tail=0.005, least=256)
LEARNING = Effort(max_words=48, tail=0.1, grain=0.25)
_PRECISIONS = 1e-2, 1e4  # float32 resolves the gradient no further
_HYPERPRIOR = 4  # of the background's log-precision; a few documents must not melt it
_NARROWER = 5  # a kind's first precision, over the background's
_LONGEST_STEP = 4  # of a log-precision
_RELAXATION = 1.4  # of a mean's step, since EM's falls short
_SKETCH = 128  # dimensions in which to look for kinds
_TILTS = 12
_DRAWS, _MAX_ATOMS = 8192, 1024


@dataclass(frozen=True, eq=False)
class DirichletMixture(Value):
    """Proportions θ ~ Σ_c weights[c] Dirichlet(alphas[c]).

    The first component, the background, is the one Dirichlet that fits all documents;
    alone, it is LDA's prior. Each other is a kind of document, and an exact atom in the
    limit of a high precision, Σ_k alphas[c, k].
    """

    alphas: np.ndarray
    weights: np.ndarray

    @classmethod
    def single(cls, alpha: np.ndarray) -> Self:
        """Make the prior of LDA."""
        return cls(np.array([alpha], float), np.ones(1))

    def with_kinds(
        self,
        proportions: np.ndarray,
        weights: np.ndarray,
        n_kinds: int,
        rng: np.random.Generator,
        thread_map: ThreadMap,
    ) -> Self:
        """Start kinds beside the background, by k-means on √proportions."""
        roots = np.sqrt(proportions, dtype=np.float32)
        if roots.shape[1] > _SKETCH:  # a random projection keeps their distances
            axes = rng.normal(0, _SKETCH**-0.5, (roots.shape[1], _SKETCH))
            roots = times(roots, axes, thread_map)
        labels = cluster(roots, weights, n_kinds, 0.01, rng, thread_map=thread_map)
        means, sizes = cell_means(proportions, weights, labels)
        alphas = _NARROWER * (0.97 * means * self.precisions[0] + 0.03 * self.alphas[0])
        sizes = np.append(sizes.mean() / 2, sizes)
        return type(self)(np.vstack([self.alphas[0], alphas]), sizes / sizes.sum())

    def with_mean(self, mean: np.ndarray) -> Self:
        """Tilt the kinds until the mixture has about this mean.

        The likeliest Dirichlets match the means of log θ, and not those of θ.
        """
        means = self.means.copy()
        for _ in range(_TILTS):
            means[1:] *= np.sqrt(mean / (self.weights @ means))
            means /= means.sum(axis=1, keepdims=True)
        alphas = np.vstack([self.alphas[0], (means * self.precisions[:, None])[1:]])
        return type(self)(alphas, self.weights)

    @cached_property
    def precisions(self) -> np.ndarray:
        return self.alphas.sum(axis=1)

    @cached_property
    def means(self) -> np.ndarray:
        return self.alphas / self.precisions[:, None]

    @cached_property
    def components(self) -> Components:
        """The mixture as the kernel takes it."""
        return Components.of(self.alphas, self.weights)

    def covariance(self) -> np.ndarray:
        """Return the covariance of the proportions."""
        centred = self.means - self.weights @ self.means
        spreads = self.weights / (self.precisions + 1)
        within = np.diag(spreads @ self.means) - (self.means.T * spreads) @ self.means
        return within + (centred.T * self.weights) @ centred

    def draw(self, kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw proportions from each of the listed components."""
        proportions = np.empty((len(kinds), self.alphas.shape[1]))
        for kind, size in zip(*np.unique(kinds, return_counts=True), strict=True):
            proportions[kinds == kind] = rng.dirichlet(self.alphas[kind], size)
        return proportions

    def quantise(
        self, epsilon: float, most: int = _MAX_ATOMS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return atoms that stand for all the mass, no finer than ε, and weights."""
        rng, quantiles = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS
        points = self.draw(np.searchsorted(self.weights.cumsum(), quantiles), rng)
        weights = np.full(_DRAWS, 1 / _DRAWS)
        return cell_means(
            points, weights, cluster(points, weights, most, epsilon / 2, rng)
        )

    def step(
        self,
        draws: np.ndarray,
        sums: np.ndarray,
        memory: float,
        *,
        background: bool = True,
    ) -> Self:
        """Take an online EM step, as if the mixture rested on `memory` documents.

        Means follow Minka's fixed point, with one pseudo-document from the background.
        That is slow to move a precision, so those take a step of Fisher scoring.
        Without `background`, the first component keeps its α.
        """
        sizes, scores, information = sums.T.copy()
        seen, before = (
            np.append(sizes.sum(), sizes[1:]),
            memory * np.append(1, self.weights[1:]),
        )
        rates = (seen + 1e-9) / (seen + before + 1e-9)
        information += rates * (1 + np.abs(scores) / _LONGEST_STEP) + 1e-9
        scores[0] -= rates[0] * _HYPERPRIOR * np.log(self.precisions[0])
        information[0] += rates[0] * _HYPERPRIOR
        draws = draws[:, : self.alphas.shape[1]].astype(float)
        draws += np.outer(rates, draws[0] / seen[0]) + 1e-12
        means = self.means + _RELAXATION * rates[:, None] * (
            draws / draws.sum(axis=1, keepdims=True) - self.means
        )
        steps = rates * scores / information
        precisions = np.clip(self.precisions * np.exp(steps), *_PRECISIONS)
        weights = sizes + memory * self.weights + 0.5
        alphas = np.maximum(means, 0.3 * self.means + 1e-9) * precisions[:, None]
        alphas[0] = alphas[0] if background else self.alphas[0]
        return type(self)(alphas, weights / weights.sum())

    def log_probability(
        self, counts: sparse.csr_array, word_topic: np.ndarray
    ) -> np.ndarray:
        """Estimate the log-probability of each row's words, in one fixed order.

        This suits a background; a topic model first infers each row's counts, which
        ranks many components and carries the estimate to rows of any length.
        """
        words, alphas = Words.fixed(word_topic), self.components.alphas[:1]
        shares = words.counts / words.counts.sum(axis=1, keepdims=True)
        topic_counts = (counts @ shares).astype(np.float32)
        rows, effort = Rows.of(counts, None), INFERENCE._replace(scored=True)
        return weigh(
            rows, words, self.components, topic_counts, alphas, effort
        ).log_evidence
