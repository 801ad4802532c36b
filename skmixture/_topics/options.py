"""What the user chose."""

from typing import NamedTuple

import numpy as np

from skmixture._data.corpus import Corpus
from skmixture._topics.keywords import Keywords

_FINE = 0.02  # an ε under which further passes resolve nothing more
_MAX_KINDS = 1024
_DOCUMENTS_PER_KIND = 10


class Options(NamedTuple):
    """The estimator's parameters, as a fit needs them; a None is left to the data.

    `init` is words x topics, over the words of the corpus.
    """

    n_topics: int
    prune: bool
    solver: str
    epsilon: float
    alpha: float | None
    eta: float | None
    init: np.ndarray | None
    max_iter: int
    tol: float
    keywords: Keywords | None = None
    perplexity_tol: float = 0.0  # an iteration that changes it less ends the fit

    @property
    def n_named(self) -> int:
        """How many of the first topics have keywords."""
        return 0 if self.keywords is None else len(self.keywords.names)

    @property
    def moves_topics(self) -> bool:
        """Whether the passes refine the start, or only learn its prior."""
        return self.solver == "auto" and self.max_iter > 0

    @property
    def coarseness(self) -> float:
        """How many times less exact than usual the topics may be left."""
        return max(1.0, self.epsilon / _FINE)

    def word_size(self, corpus: Corpus) -> float:
        """Return the value that counts as one word; a given α is in the units of X."""
        return 1.0 if self.alpha else float(corpus.word_size)

    def working_priors(self, corpus: Corpus, n_topics: int) -> tuple[float, float]:
        """Return α and η for the first passes, in words.

        Learning them from the start predicts no better, and lets topics drift outward.
        """
        unit = self.word_size(corpus)
        length, scale = corpus.length / corpus.n_documents, corpus.word_size / unit
        alpha = min(np.clip(length / (3 * n_topics), 0.1, 0.2), 10 / n_topics)
        return self.alpha or alpha * scale, (self.eta or 0.07 * corpus.word_size) / unit

    def n_kinds(self, n_topics: int, n_documents: float) -> int:
        """Return how many kinds of document the resolution ε and the data allow."""
        resolved = (1 / self.epsilon - 2) * max(1, n_topics / 16) - 1
        size = int(min(resolved, n_documents / _DOCUMENTS_PER_KIND, _MAX_KINDS - 1))
        return size if size > 1 and n_topics > 1 else 0
