"""The judge of how many components the data support: documents held out of the fit."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from skmixture._data.corpus import Corpus, as_corpus
from skmixture._data.passes import Block

# Given a training corpus and held-out rows: each candidate's score of each row.
Contest = Callable[[Corpus, Block], np.ndarray]

_N_FOLDS = 5
_SHRINKAGE = 8.0  # occurrences of a word
_MAX_ROWS, _MAX_NONZEROS = 50_000, 1_000_000
_MIN_WORDS = 400  # with fewer, real components are not seen to predict any better
_ENOUGH = 1000  # held-out rows; after which a clear result spares the other folds


def ladder(low: int, high: int) -> list[int]:
    """List numbers from `low` to `high`: all small ones, then a quarter apart."""
    steps = [low]
    while steps[-1] < high:
        steps.append(min(steps[-1] + max(1, steps[-1] // 4), high))
    return steps


def judge(
    corpus: Corpus,
    candidates: Sequence[int],
    contest: Contest,
    rng: np.random.Generator,
) -> int:
    """Return the first candidate that predicts within a standard error of the best.

    Candidates run from the simplest to the richest, and the error is that of the
    paired difference (the one-standard-error rule of Breiman et al. 1984). Only
    independent documents take part, so no copy of a held-out row is trained on. With
    too few to hold any out, the richest is returned.
    """
    corpus = corpus.independent
    too_few = corpus.n_documents < 2 * _N_FOLDS or corpus.length < _MIN_WORDS
    if len(candidates) == 1 or too_few:
        return candidates[-1]
    scores, weights = np.zeros((len(candidates), 0)), np.zeros(0)
    for training, held in _folds(corpus, rng):
        scores = np.hstack([scores, contest(training, held)])
        weights = np.append(weights, held.weights)
        best = (scores @ weights).argmax()
        losses = scores[best] - scores
        means = losses @ weights / weights.sum()
        errors = np.sqrt((losses - means[:, None]) ** 2 @ weights) / weights.sum()
        chosen = int(np.argmax(means <= errors))
        clear = (means > 2 * errors)[:best].all()
        if clear and len(weights) >= _ENOUGH:
            break
    return candidates[chosen]


def shrunk_components(counts: np.ndarray) -> np.ndarray:
    """Smooth words x components counts in a way that favours no number of components.

    Each word's spread over the components is shrunk toward their sizes, so its overall
    probability is the same for any. A pseudo-count would tell against small
    components, however real.
    """
    totals = counts.sum(axis=1, dtype=float)[:, None]
    sizes = counts.sum(axis=0, dtype=float) + 1e-30
    table = counts + _SHRINKAGE * sizes / sizes.sum()
    table *= (totals + 0.5) / (totals + _SHRINKAGE)
    return table / table.sum(axis=0)


def _folds(corpus: Corpus, rng: np.random.Generator) -> Iterator[tuple[Corpus, Block]]:
    """Deal documents to the folds in turn; a row of whole weight w is w documents."""
    rows = corpus.sample(_MAX_ROWS, _MAX_NONZEROS, rng)
    order = rng.permutation(len(rows.weights))
    documents = np.maximum(np.rint(rows.weights), 1)
    ends = np.empty_like(documents)
    ends[order] = documents[order].cumsum()
    for fold in range(_N_FOLDS):
        dealt = (ends + fold) // _N_FOLDS - (ends - documents + fold) // _N_FOLDS
        held = rows.weights * (dealt / documents)
        kept, held_out = (
            Block(rows.counts[w > 0], w[w > 0]) for w in (rows.weights - held, held)
        )
        yield as_corpus(kept, corpus, narrowed=False), held_out
