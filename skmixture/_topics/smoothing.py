"""The Dirichlet prior of a topic's words, by Minka's fixed point."""

import numpy as np

_LEAST_PRIOR = 1e-4


def _harmonic(counts: np.ndarray, prior: float) -> np.ndarray:
    """Approximate digamma(prior + counts) - digamma(prior), for counts from 1 up."""
    return 1 / prior + np.log((counts + (prior - 0.5)) / (prior + 0.5))


def fit_word_prior(word_topic: np.ndarray, word_size: float) -> float:
    """Choose the symmetric η that best smooths a words x topics table of counts.

    An expected count is taken as a Poisson's mean. Taken as observed, counts would look
    too even, and inflate the prior.
    """
    counts = word_topic[:: 1 + word_topic.size // 50_000] / np.float32(word_size)
    presence = -np.expm1(-counts)
    when_present = np.maximum(counts / np.maximum(presence, 1e-30), 1)
    sizes, prior = np.maximum(counts.sum(axis=0), 1), 0.05
    for _ in range(8):
        rise = (presence * _harmonic(when_present, prior)).sum() / len(counts)
        step = float(rise / _harmonic(sizes, prior * len(counts)).sum())
        prior = min(max(prior * step, _LEAST_PRIOR), 1)
    return prior * word_size
