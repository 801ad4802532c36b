"""Weighing the components of a mixture of Dirichlets, for some rows."""

import numpy as np

from skmixture._core.jit import kernel
from skmixture._core.simd import WIDTH, load, padded_zeros, spread, total
from skmixture._mixing.kernel import Scratch, weigh_rows
from skmixture._mixing.tables import Components, Effort, Evidence, Rows, Words


def weigh(
    rows: Rows,
    words: Words,
    components: Components,
    topic_counts: np.ndarray,
    alphas: np.ndarray,
    effort: Effort,
) -> Evidence:
    """Weigh the components for rows whose means are near `topic_counts + alphas`.

    `alphas` has a row for each, or one for all.
    """
    (n_rows, width), size = topic_counts.shape, len(components.log_weights)
    n_components = len(components.alphas)

    scratch = Scratch.of(width, size, effort.max_words)
    out = Evidence(
        padded_zeros(n_rows, width, np.float32),
        padded_zeros(n_rows, width, np.float32),
        np.zeros(n_rows),
        padded_zeros(n_components, width, np.float32),
        np.zeros((size, 3)),
    )
    weigh_rows(rows, words, components, topic_counts, alphas, effort, scratch, out)
    if effort.scored:
        shares = topic_counts + alphas
        out.log_evidence[:] += _plug_in(rows, words, shares, effort.max_words)
    means = out.means[:, : len(components.likeness)]
    return out._replace(means=means, sums=out.sums[:n_components])


def _plug_in(rows: Rows, words: Words, shares: np.ndarray, most: int) -> np.ndarray:
    """Return each row's log-likelihood at its shares, less a penalty if it is long."""
    ones = np.ones(len(words.scale), np.float32)
    shares /= (shares @ ones)[:, None]
    scores, lengths = np.empty((2, len(shares)))
    _score_rows(rows, words, shares, scores, lengths)
    if len(long := np.flatnonzero(lengths > most)):
        n_free = ((shares[long] * lengths[long, None] > 1) @ ones - 1).clip(0)
        scores[long] -= n_free / 2 * np.log(lengths[long] / most)
    return scores


@kernel
def _score_rows(
    rows: Rows, words: Words, shares: np.ndarray, out: np.ndarray, lengths: np.ndarray
) -> None:
    starts, columns, values, _ = rows
    width, prior = shares.shape[1], spread(words.prior, shares)
    for row in range(len(out)):
        score = length = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            terms = spread(0, shares)
            for lane in range(0, width, WIDTH):
                term = load(words.counts, columns[entry] * width + lane) + prior
                term = term * load(words.scale, lane)
                terms += term * load(shares, row * width + lane)
            score += values[entry] * np.log(total(terms))
            length += values[entry]
        out[row], lengths[row] = score, length
