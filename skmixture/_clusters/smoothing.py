"""How the search weighs the words and the documents that it sees."""

import numpy as np

from skmixture._clusters.counts import Smoothing, Spikes, plain_smoothing
from skmixture._clusters.kernel import word_information
from skmixture._data.corpus import Corpus
from skmixture._data.passes import Block, Blocks
from skmixture._data.rows import row_sums
from skmixture._data.runs import with_values

_STRAY_WORDS, _STRAY_ODDS = 8, 2  # at most so many a document, and so many a word
_FEW_DOCUMENTS = 30  # so few cannot show which of their words are the main ones
_MOST_SMOOTHING = 5.0  # so that its bias fades as the corpus grows
_PLENTY = 100  # a word's mean count in a spike, by which word weights are half faded
_COMMON = 0.003  # of the documents; a rarer word's information is mostly noise
_LEAST_INFORMATION = 0.01
STRONG = 4  # words that are worth one independent word
_SLIGHT = 0.1  # a change in a document's worth that is not worth making


def informative_smoothing(spikes: Spikes, pseudocount: float = 0.0) -> Smoothing:
    """Count each common word by what it tells of the spike, one word on average.

    The words of a turn of phrase are not independent evidence, and plain EM groups
    texts by them. The weights fade, which leaves the likelihood, as the corpus grows
    and where rows are dense: there a few columns would come to decide everything.
    """
    smoothing = plain_smoothing(spikes, pseudocount)
    return smoothing._replace(word_weights=_word_weights(spikes))


def _word_weights(spikes: Spikes) -> np.ndarray:
    information, totals = word_information(spikes)
    rates = totals / np.float32(spikes.sizes.sum())
    density = totals @ np.minimum(rates, 1) / totals.sum()
    plenty = spikes.lengths.mean() / (_PLENTY * len(totals))
    powers = rates / (rates + _COMMON) * np.float32((1 - density) ** 2 / (1 + plenty))
    weights = information.clip(_LEAST_INFORMATION, 1) ** powers
    return weights * (totals.sum() / (weights @ totals))


def stray_word_smoothing(spikes: Spikes) -> Smoothing:
    """Also allow each document a few words that have nothing to do with its spike.

    Documents then move freely while there are many small spikes. The allowance
    dilutes every difference between spikes, so the weights undo it to first order.
    """
    least, n_words, *_ = plain_smoothing(spikes)
    strays = np.minimum(_STRAY_WORDS * spikes.sizes, _STRAY_ODDS * spikes.lengths)
    strays *= spikes.sizes / (spikes.sizes + _FEW_DOCUMENTS)
    extra = np.minimum(strays / n_words, _MOST_SMOOTHING)
    dilution = extra.sum() / (spikes.lengths / n_words + least).sum()
    weights = _word_weights(spikes) * np.float32(1 + dilution)
    return Smoothing(least + extra, n_words, weights)


class Dispersion:
    """The moment estimate of the correlation between two words of a document.

    Two words of a document are the same more often than two of its spike, by this
    much. A document of L words is then worth L / (1 + (L - 1) `value`) independent
    ones: the design effect of Rao and Scott (1981). Words are weighted as in the
    basis, or the few most frequent would decide.
    """

    def __init__(self, blocks: Blocks, corpus: Corpus, value: float) -> None:
        self.value = value
        self.weights = 1 / (corpus.frequencies + 1 / len(corpus.vocabulary))
        (tally,) = blocks.total(_tally_repeats, self.weights, corpus.word_size)
        self.documents, self.words, *sums = tally[:, tally[1] > 0]
        self.singles, self.repeats = sums / self.words

    def _worth(self, value: float) -> np.ndarray:
        """Return the independent words in the documents of each length."""
        return self.words / (1 + value * np.maximum(self.words / self.documents - 1, 0))

    @property
    def strong(self) -> bool:
        """Whether it takes several words to make an independent one."""
        return self.words.sum() > STRONG * self._worth(self.value).sum()

    def _matters(self, value: float) -> bool:
        ratio = self._worth(value).sum() / self._worth(self.value).sum()
        return abs(np.log(ratio)) > _SLIGHT

    def update(self, spikes: Spikes) -> None:
        """Estimate it anew from spikes whose counts were made with `value`."""
        worth = self._worth(self.value)
        within, most = worth @ self.repeats, worth @ self.singles
        if not self.value and not self._matters(max(within / most, 0)):
            return
        lengths, pairs = spikes.moments(self.weights)
        pairs /= np.maximum(lengths - 1, 1)
        between = pairs.sum() * worth.sum() / lengths.sum()
        value = float(np.clip((within - between) / max(most - between, 1e-12), 0, 0.99))
        if self._matters(value):
            self.value = value


def _tally_repeats(block: Block, weights: np.ndarray, word_size: float) -> tuple:
    """Total, by length: documents, words, their weights, and those of equal pairs."""
    counts = block.counts
    lengths, singles = row_sums(counts) / word_size, counts @ weights / word_size
    squares = with_values(counts, counts.data**2)
    repeats = (squares @ weights / word_size**2 - singles) / np.maximum(lengths - 1, 1)
    bins = (4 * np.log2(1 + lengths)).clip(0, 399).astype(int)
    parts = 1, lengths, singles, repeats
    return (
        np.array([np.bincount(bins, block.weights * x, 400) for x in parts], float),
    )
