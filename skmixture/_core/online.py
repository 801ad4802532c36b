"""The learning rate of a stream, and the loop of an online `fit`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skmixture._core.parts import Parts
from skmixture._core.persist import Value
from skmixture._data.corpus import Corpus, as_corpus, split_batches
from skmixture._data.passes import Lanes
from skmixture._data.validate import MAX_INDEX

Model = TypeVar("Model", bound=Any)
_START_ROWS = 5000


@dataclass(frozen=True, eq=False)
class History(Value):
    """How a fit ended, and how much a model has seen.

    `effective_documents` is what its counts are worth after forgetting. A stream keeps
    the `parts` of its components here.
    """

    n_iter: int
    converged: bool
    n_documents: float
    effective_documents: float
    n_batches: int = 1
    parts: Parts | None = None


class Rate(NamedTuple):
    """One online update: counts become `keep * old + gain * the batch's`.

    `weight` is the batch's part in the result, the learning rate. The common scale
    of `keep` and `gain` leaves the counts worth as many documents as they rest on.
    `history` is the model's after the update. A `review` of the components is due every
    2√n documents, whatever the size of the batches; without `births` none is added.
    """

    weight: float
    keep: float
    gain: float
    history: History
    review: bool
    births: bool = True


class Schedule(NamedTuple):
    """Batch t gets the weight (offset + t) ** -decay (Hoffman, Blei and Bach 2010)."""

    decay: float
    offset: float
    batch_size: int

    def rate(self, history: History, batch: Corpus, most: float = np.inf) -> Rate:
        """Weigh a batch, leaving the counts worth at most `most` documents."""
        seen = float(batch.n_documents)
        weight = (self.offset + 1 + history.n_documents / seen) ** -self.decay
        # Kish's effective size of the weighted mean of the two.
        old, new = history.effective_documents, float(batch.balanced.n_documents)
        effect = batch.balanced.evidence.design_effect  # of unequal weights
        size = min(1 / ((1 - weight) ** 2 / old + weight**2 * effect / new), most)
        after = replace(
            history,
            n_documents=history.n_documents + seen,
            effective_documents=size,
            n_batches=history.n_batches + 1,
        )
        marks = np.sqrt([history.n_documents, after.n_documents]) // 1
        keep, gain = (1 - weight) * size / old, weight * size / new
        return Rate(weight, keep, gain, after, bool(marks[0] < marks[1]))


def starting_sample(
    corpus: Corpus, schedule: Schedule, rng: np.random.Generator
) -> Corpus:
    """Draw the rows whose batch fit starts an online one."""
    if not isinstance(corpus.blocks, Lanes):
        raise ValueError(
            'learning_method="online" takes its batches from memory. For a Dask '
            'array use learning_method="batch", or call partial_fit on each block.'
        )
    size = max(schedule.batch_size, _START_ROWS)
    return as_corpus(corpus.balanced.sample(size, MAX_INDEX, rng), corpus)


def fit_online(
    corpus: Corpus,
    model: Model,
    update: Callable[[Model, Corpus, Rate], tuple[Model, float]],
    schedule: Schedule,
    max_iter: int,
    tol: float,
    progress: Callable[[float], None],
    rng: np.random.Generator,
) -> Model:
    """Pass over the corpus in batches; `update` also returns its objective a word."""
    corpus, best, n_passes, converged = corpus.balanced, -np.inf, 0, False
    while n_passes < max_iter and not converged:
        objective = 0.0
        for batch in split_batches(corpus, schedule.batch_size, rng):
            rate = schedule.rate(model.history, batch, most=corpus.n_documents)
            model, gained = update(
                model, batch, rate._replace(review=False, births=False)
            )
            objective += gained * batch.word_counts.sum() / corpus.word_counts.sum()
        progress(objective)
        converged, best = objective < best + tol, max(best, objective)
        n_passes += 1
    history = replace(model.history, n_iter=n_passes, converged=converged, parts=None)
    # Batches had their phrases cut, as the corpus has.
    emission = model.emission
    counts = np.zeros((len(corpus.vocabulary), len(emission.slots)), np.float32)
    counts[np.searchsorted(corpus.vocabulary, emission.vocabulary)] = emission.counts
    emission = replace(
        emission, counts=corpus.restore_phrases(counts), vocabulary=corpus.vocabulary
    )
    return replace(model, emission=emission.compacted(), history=history)
