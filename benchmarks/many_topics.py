"""Hundreds and thousands of topics: how time grows, and samplers made for the job.

Run as ``python -m benchmarks.many_topics FOLDER [growth] [samplers]``; both by default.
Perplexities are from half of each held-out document.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import _peers
from benchmarks._report import report, timed
from benchmarks._tasks import perplexity, tasks
from skmixture import SnapshotMixtureEstimator

CORPORA = ["20ng", "searchsnippets", "googlenews_ts", "poliblog"]
SWEEPS = {"sparse": [100, 300], "warp": [250, 750]}
TEST_ROWS = 1500


def ours(train, test, k):
    SnapshotMixtureEstimator(min(k, 200)).fit(train[:300])  # load the kernels
    model, seconds = timed(
        partial(SnapshotMixtureEstimator(k).fit, train), repeats=3 if k < 500 else 1
    )
    shown, hidden = tasks(test[:TEST_ROWS])["half"]
    return seconds, perplexity(hidden, model.transform(shown), model.components_)


def growth(folder):
    for name in CORPORA:
        split, before = _peers.load_split(folder, name), np.nan
        for k in 20, 200, 2000:
            seconds, found = ours(*split, k)
            yield {
                "corpus": name,
                "k": k,
                "seconds": seconds,
                "over a tenth of k": seconds / before,
                "perplexity": found,
            }
            before = seconds


def samplers(folder, k=500):
    train, test = _peers.load_split(folder, "20ng")
    our_seconds, our_perplexity = ours(train, test, k)
    shown, hidden = tasks(test[:TEST_ROWS])["half"]
    for sampler, runs in SWEEPS.items():
        for sweeps in runs:
            model, topics, seconds = _peers.fit_topica(train, k, sweeps, sampler)
            models = model, _peers.FoldIn().fit(topics)
            inferred = [np.asarray(_peers.own_inference(m, shown)) for m in models]
            best = min(perplexity(hidden, p, topics) for p in inferred)
            yield {
                "sampler": sampler,
                "sweeps": sweeps,
                "our seconds": our_seconds,
                "lead": seconds / our_seconds,
                "our perplexity": our_perplexity,
                "its perplexity": best,
            }


def main(folder, *names):
    for part in growth, samplers:
        if part.__name__ in names or not names:
            report(f"many_topics_{part.__name__}", list(part(Path(folder))))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
