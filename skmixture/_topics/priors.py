"""Dirichlet priors, estimated from expected counts."""

import numpy as np

MIN_PRIOR, MAX_PRIOR = 1e-4, 1e3


def _harmonic(counts: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """Approximate digamma(prior + counts) - digamma(prior), for counts from 1 up."""
    return 1 / prior + np.log1p((counts - 1) / (prior + 0.5))


def fit_dirichlet(
    counts: np.ndarray,
    presence: np.ndarray,
    lengths: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Run Minka's fixed point for the Dirichlet behind rows of uncertain counts.

    A count is taken as zero or, with chance `presence`, as its mean when not zero.
    Expected counts alone would look too even, and inflate the prior.
    """
    when_present = np.maximum(counts / np.maximum(presence, 1e-30), 1)
    filled, lengths = weights * np.minimum(lengths, 1), np.maximum(lengths, 1)
    prior = start
    for _ in range(8):
        rise = weights @ (presence * _harmonic(when_present, prior))
        fall = filled @ _harmonic(lengths, prior.sum())
        prior = np.clip(prior * rise / fall, MIN_PRIOR, MAX_PRIOR)
    return prior


def fit_word_prior(word_topic: np.ndarray, word_size: float) -> float:
    """Choose the symmetric η that best smooths a words x topics table of counts."""
    counts = word_topic[:: 1 + word_topic.size // 50_000].astype(float) / word_size
    presence = -np.expm1(-counts)
    when_present = np.maximum(counts / np.maximum(presence, 1e-30), 1)
    sizes, prior = np.maximum(counts.sum(axis=0), 1), 0.05
    for _ in range(8):
        rise = (presence * _harmonic(when_present, prior)).sum() / len(counts)
        prior = np.clip(
            prior * rise / _harmonic(sizes, prior * len(counts)).sum(), MIN_PRIOR, 1
        )
    return float(prior * word_size)
