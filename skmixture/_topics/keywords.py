"""Topics that the user names, each held in place by a few words."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from skmixture._core.persist import Value
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block

_EMPHASIS = 4.0
_REACH = 20  # other words of a named topic, for each occurrence of its keywords


@dataclass(frozen=True, eq=False)
class Keywords(Value):
    """A keyword is emitted by its own topics alone: an anchor word (Arora et al. 2013).

    It also counts as `emphasis` words of its document, so that it draws the others to
    its topic. Named topics take the first slots.

    Attributes
    ----------
    names : tuple of str
        Of the topics.
    columns : ndarray of shape (n_keywords,)
        The column of X for each keyword, rising.
    owners : bool ndarray of shape (n_keywords, n_names)
        Which topics have it.
    emphasis : float
        How many words one keyword counts as.
    """

    names: tuple[str, ...]
    columns: np.ndarray
    owners: np.ndarray
    emphasis: float

    @classmethod
    def parse(
        cls,
        keywords: Any,
        words: Mapping[Any, int] | None,
    ) -> Self:
        """Look up the user's keywords among the words of X's columns."""
        if not isinstance(keywords, Mapping) or any(
            isinstance(v, str) for v in keywords.values()
        ):
            raise TypeError(
                "keywords must map each topic's name to a list of words, as in "
                f"{{'space': ['nasa', 'orbit']}}; got {keywords!r}."
            )
        if words is None:
            raise ValueError(
                "keywords need the words of X's columns. Pass a DataFrame, or "
                "vocabulary=vectoriser.vocabulary_ from a fitted vectoriser."
            )
        lists, missing = [], []
        for name, given in keywords.items():
            found = {w: words[w] for w in given if w in words}
            if not found:
                raise ValueError(
                    f"No keyword of the topic {name!r} is in the vocabulary: "
                    f"{list(given)}. "
                    "Spell them as the vectoriser does, which may lower or stem them."
                )
            lists.append(list(found.values()))
            missing += [f"{word!r} ({name})" for word in given if word not in found]
        if missing:
            warnings.warn(
                f"These keywords are not in the vocabulary of X: {', '.join(missing)}.",
                stacklevel=4,
            )
        columns = np.unique(np.concatenate(lists))
        owners = np.column_stack([np.isin(columns, own) for own in lists])
        return cls(tuple(map(str, keywords)), columns, owners, _EMPHASIS)

    def locate(self, vocabulary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions in a vocabulary of its keywords, and their owners."""
        _, places, which = np.intersect1d(vocabulary, self.columns, True, True)
        return places, self.owners[which]

    def factors(self, vocabulary: np.ndarray) -> np.ndarray:
        """Return how many words each word of a vocabulary counts as."""
        return np.where(np.isin(vocabulary, self.columns), self.emphasis, 1.0)

    def penalties(
        self, vocabulary: np.ndarray, word_counts: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Return by what to divide each topic's probabilities, given emphasised counts.

        A rare theme would be taken over by any large subject near it, so a named topic
        pays for the words that it has beyond the reach of its keywords.
        """
        (places, owners), limits = self.locate(vocabulary), np.full(len(sizes), np.inf)
        reach = word_counts[places] @ owners * (1 + _REACH / self.emphasis)
        limits[: len(self.names)] = reach + _REACH
        return np.maximum(sizes / limits, 1) ** 2

    def emphasise(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Emphasise the keywords in rows over all the columns of X."""
        values = counts.data * self.factors(counts.indices)
        return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)

    def emphasise_corpus(self, corpus: Corpus) -> Corpus:
        """Emphasise the keywords of a corpus."""
        factors = self.factors(corpus.vocabulary)
        blocks = corpus.blocks.map(_scale_columns, factors)
        return replace(corpus, blocks=blocks, word_counts=corpus.word_counts * factors)


def word_columns(vocabulary: Any, n_features: int) -> Mapping[Any, int]:
    """Map each word to its column, given the words in order or such a map."""
    if len(vocabulary) != n_features:
        raise ValueError(
            f"vocabulary has {len(vocabulary)} words, but X has {n_features} columns."
        )
    if isinstance(vocabulary, Mapping):
        return vocabulary
    return {word: column for column, word in enumerate(vocabulary)}


def _scale_columns(block: Block, factors: np.ndarray) -> Block:
    counts = block.counts.copy()
    counts.data *= factors[counts.indices]
    return Block(counts, block.weights)


def anchor(counts: np.ndarray, places: np.ndarray, owners: np.ndarray) -> None:
    """Move the counts of some words to the topics that own them, the first columns."""
    rows, n_owners = counts[places], owners.shape[1]
    parts = (rows[:, :n_owners] + 1e-6) * owners
    counts[places] = 0
    counts[places, :n_owners] = parts * (rows.sum(axis=1) / parts.sum(axis=1))[:, None]


def _words_beside(block: Block, owners: sparse.csr_array) -> tuple[np.ndarray]:
    """Share the words of each document that holds keywords among their topics."""
    hits = block.counts @ owners
    factors = block.weights / np.maximum(hits.sum(axis=1), 1e-300)
    return ((block.counts.T @ (sparse.diags_array(factors) @ hits)).toarray(),)


def keyword_start(corpus: Corpus, keywords: Keywords, start: np.ndarray) -> np.ndarray:
    """Start named topics from the documents that hold their keywords.

    They take the place of the topics in `start` that are most like them.
    """
    (places, owners), n_named = keywords.locate(corpus.vocabulary), len(keywords.names)
    table = np.zeros((len(start), n_named))
    table[places] = owners
    (named,) = corpus.blocks.total(_words_beside, sparse.csr_array(table))
    taken = linear_sum_assignment(
        np.sqrt(named.T) @ np.sqrt(start / start.sum(axis=0)), maximize=True
    )[1]
    others = np.maximum(corpus.word_counts - named.sum(axis=1), 0)[:, None]
    free = np.delete(start, taken, axis=1) + 1e-12
    shares = np.hstack([named + 1e-12, others * free / free.sum(axis=1, keepdims=True)])
    return shares * (corpus.word_counts / shares.sum(axis=1))[:, None]
