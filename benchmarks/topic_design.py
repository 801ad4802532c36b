"""What the topic model's dials and heuristics buy, and how right its scores are.

Run as ``python -m benchmarks.topic_design FOLDER [dials] [rules] [scores]``. Besides
the corpora of `benchmarks.topics`, the rules need pbmc.labels.txt.
"""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import gammaln
from sklearn.metrics import adjusted_rand_score

from benchmarks._particles import log_evidence
from benchmarks._peers import load_split
from benchmarks._quality import quality
from benchmarks._report import report, timed
from benchmarks._tasks import load
from skmixture import MixingMeasure, SnapshotMixtureEstimator
from skmixture.datasets import make_documents, make_topics

CASES = [("searchsnippets", 20), ("ap", 50), ("googlenews_ts", 50)]
REFINE = "skmixture._topics.refine"
RULES = {
    "all": nullcontext,
    "no reaction term": partial(patch, "skmixture._topics.passes.MAX_ECHO", 1.0),
    "no topic for common words": partial(patch, f"{REFINE}._SINK", 0.0),
    "no tightening": partial(
        patch, f"{REFINE}.tighten", lambda rows, sizes: [np.eye(len(sizes))] * 2
    ),
    "even α": partial(patch, f"{REFINE}._EVEN_WORDS", 1e12),
    "no momentum": partial(patch, f"{REFINE}._MOMENTUM", 0.0),
}


def judged(name, k, folder, **parameters):
    train, test = load_split(folder, name)
    model = SnapshotMixtureEstimator(k, **parameters)
    _, seconds = timed(partial(model.fit, train), repeats=3)
    found = quality(model, model.components_, train, test, fold_in=False)
    return {"score": model.score(test), "seconds": seconds, **found}


def dials(folder):
    settings = [{"epsilon": e} for e in (0.5, 0.1, 0.02, 0.005)]
    settings += [{"random_state": 1}, {"aperture": 10}, {"aperture": 40}]
    for name, k in CASES[:2]:
        for setting in settings:
            yield {
                "corpus": name,
                "setting": setting,
                **judged(name, k, folder, **setting),
            }


def rare_share():
    """Return the fitted share of a topic that fills 0.002 of the documents."""
    topics = make_topics(5, 2000)
    proportions = np.pad(
        np.random.default_rng(0).dirichlet([0.3] * 4, 19_960), [(0, 0), (0, 1)]
    )
    common = make_documents(
        MixingMeasure(proportions[:2000], components=topics), 19_960, 50
    )
    X = sparse.vstack([common, make_documents(MixingMeasure(topics[4:]), 40, 50)])
    model = SnapshotMixtureEstimator(10).fit(X)
    return model.weights_[cdist(topics[4:], model.components_, "cityblock").argmin()]


def rules(folder):
    cells, labels = (
        load(folder, "pbmc"),
        (folder / "pbmc.labels.txt").read_text().splitlines(),
    )
    types = ["T" if label[:3] in ("CD4", "CD8") else label for label in labels]
    for rule, changed in RULES.items():
        with changed():
            found = [judged(name, k, folder) for name, k in CASES]
            main_topics = (
                SnapshotMixtureEstimator(6).fit_transform(cells).argmax(axis=1)
            )
            yield {
                "rule": rule,
                **{
                    name: row["half"]
                    for (name, _), row in zip(CASES, found, strict=True)
                },
                "NPMI": np.mean([row["npmi"] for row in found]),
                "rare share": rare_share(),
                "cell types": adjusted_rand_score(types, main_topics),
            }


def scores(folder, n_rows=40):
    rng = np.random.default_rng(0)
    for name, k in (
        ("ap", 20),
        ("ap", 100),
        ("searchsnippets", 20),
        ("searchsnippets", 100),
    ):
        train, test = load_split(folder, name)
        model, test = SnapshotMixtureEstimator(k).fit(train), test[:n_rows]
        prior, exact = model._model.prior, 0.0
        for row in test:
            words = rng.permutation(np.repeat(row.indices, row.data))
            exact += log_evidence(
                words, model.components_, prior.alphas, prior.weights, rng
            )
            exact += gammaln(len(words) + 1) - gammaln(row.data + 1).sum()
        excess = (exact - model.score_samples(test).sum()) / test.sum()
        yield {"corpus": name, "k": k, "perplexity / particle filter's": np.exp(excess)}


def main(folder, *names):
    for table in dials, rules, scores:
        if table.__name__ in names or not names:
            report(f"topic_{table.__name__}", table(Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
