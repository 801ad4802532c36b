"""How much a fit's own bias stretches effects, by one parametric bootstrap.

Smoothing and approximate inference leave fitted topics a little nearer to each other
than the true ones. Proportions in terms of them are then stretched about their mean,
and so is every effect.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skmixture._data.draw import draw_documents
from skmixture._inspect.projection import known_topics, projector
from skmixture._inspect.reading import fit_again, in_use, topics_in_use

# The relative error that is left in the stretch; benchmarks/effects.py measures it.
STRETCH_ERROR = 0.03
_MIN_DOCUMENTS, _MAX_DOCUMENTS, _MAX_WORDS = 1000, 20_000, 10**6
_MIN_VOCABULARY = 2000
_SAVING = 3  # a corpus this many times smaller gives the stretch to within 0.01


def stretch_of(model: Any) -> float:
    """Fit documents drawn from the model, and see how their proportions come back.

    Other libraries' models cannot start from given topics, and get 1.
    """
    used = in_use(model)
    if len(used) == 1 or not hasattr(model, "word_counts_"):
        return 1.0
    rng, totals = np.random.default_rng(0), model.word_counts_.sum(axis=0, dtype=float)
    is_topics = hasattr(model, "concentration_")
    # Topics count in the units of X, and clusters in words.
    n_words = totals.sum() / (model.word_size_ if is_topics else 1)
    n_fitted = model.effective_documents_
    length = int(np.clip(round(n_words / n_fitted), 2, _MAX_WORDS // _MIN_DOCUMENTS))
    # A smaller corpus gets a smaller vocabulary, so that each word is seen as often.
    words = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    longest_step = len(words) / max(_MIN_VOCABULARY, 20 * len(used))
    wanted = n_fitted / np.clip(longest_step, 1, _SAVING)
    most = min(_MAX_DOCUMENTS, _MAX_WORDS // length)
    n_documents = int(np.clip(wanted, _MIN_DOCUMENTS, most))
    step = max(min(n_words / (n_documents * length), longest_step), 1)
    topics, overall = topics_in_use(model)
    words = words[(np.arange(int(len(words) / step)) * step).astype(int)]
    topics = topics[:, words] / topics[:, words].sum(axis=1, keepdims=True)

    if is_topics:
        proportions = rng.dirichlet(model.concentration_[used], n_documents)
    else:
        weights = model.weights_[used]
        proportions = rng.multinomial(1, weights / weights.sum(), n_documents).astype(
            float
        )
    sizes = sparse.coo_array(rng.multinomial(length, proportions))
    counts = draw_documents(sizes, topics.__getitem__, len(words), rng)
    refit = fit_again(
        model,
        counts,
        n_components=len(used),
        init=topics,
        prune=False,
        keywords=None,
        vocabulary=None,
        random_state=0,
    )
    proportions -= proportions.mean(axis=0)
    contrasts = (counts.T @ proportions).T
    kept = in_use(refit)
    by_fit = np.diag(contrasts[kept] @ projector(*known_topics(refit)))
    # The same words through the true topics, so that their noise cancels.
    by_truth = np.diag(contrasts @ projector(topics, overall[words]))[kept]
    # A median, since a faint topic may be lost or doubled in the fit.
    sizes = np.maximum(by_truth, 1e-300)
    stretch = np.quantile(by_fit / sizes, 0.5, weights=sizes, method="inverted_cdf")
    # Topics that trade words with each other read as a stretch under 1, but are noise.
    return max(float(stretch), 1.0)
