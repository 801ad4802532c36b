"""A particle filter for the evidence of a row under a mixture of Dirichlets."""

import numba
import numpy as np
from scipy.special import logsumexp


@numba.njit(cache=True, fastmath=True)
def _filter(emissions, alpha, n_particles, rng):
    counts = np.zeros((n_particles, len(alpha))) + alpha
    spare, masses, evidence = counts.copy(), np.empty(n_particles), 0.0
    for t, word in enumerate(emissions):
        for particle in range(n_particles):
            masses[particle] = np.dot(counts[particle], emissions[t])
        evidence += np.log(masses.mean() / (alpha.sum() + t))
        marks = (np.arange(n_particles) + rng.random()) * masses.mean()
        parents = np.minimum(np.searchsorted(masses.cumsum(), marks), n_particles - 1)
        for particle, parent in enumerate(parents):
            left, chosen = rng.random() * masses[parent], 0
            for topic in range(len(alpha)):
                spare[particle, topic] = counts[parent, topic]
                if left > 0:
                    left, chosen = left - counts[parent, topic] * word[topic], topic
            spare[particle, chosen] += 1
        counts, spare = spare, counts
    return evidence


def log_evidence(words, topics, alphas, weights, rng, n_particles=2000):
    """Filter briefly under every component, and at length under those that matter."""
    emissions = np.ascontiguousarray(topics.T[words])
    scores = np.log(weights) + [_filter(emissions, alpha, 30, rng) for alpha in alphas]
    for best in np.argsort(-scores)[:6]:
        scores[best] = np.log(weights[best]) + _filter(
            emissions, alphas[best], n_particles, rng
        )
    return logsumexp(scores)
