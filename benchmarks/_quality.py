"""Each peer's prediction and coherence, kept in `results/` since they take an hour."""

import json

import numpy as np
from scipy import sparse

from benchmarks import _peers
from benchmarks._report import RESULTS
from benchmarks._tasks import perplexity, tasks
from skmixture.metrics import coherence

PEERS = {
    "topica": _peers.fit_topica,
    "tomotopy": _peers.fit_tomotopy,
    "CTM": _peers.fit_ctm,
}


def peers_for(train, k):
    """List the peers of a case; a step of the CTM costs rows x k ** 2 and more."""
    return [name for name in PEERS if name != "CTM" or train.shape[0] * k**2 < 2e7]


def quality(model, topics, train, test, *, fold_in):
    """Score own inference or, with `fold_in`, the better of that and the common one."""
    # A model without a prior on words gives some of them no probability at all.
    topics = topics / topics.sum(axis=1, keepdims=True)
    smoothed = [topics + floor / topics.shape[1] for floor in (1e-9, 0.003, 0.03)]
    smoothed = smoothed if fold_in else [topics]
    row = {
        "npmi": coherence(
            _peers.FoldIn().fit(topics), sparse.vstack([train, test])
        ).mean()
    }
    for task, (shown, hidden) in tasks(test).items():
        proportions = [np.asarray(_peers.own_inference(model, shown))]
        if fold_in:
            proportions.append(_peers.FoldIn().fit(smoothed[0]).transform(shown))
        row[task] = min(perplexity(hidden, p, t) for p in proportions for t in smoothed)
    return row


def peer_quality(peer, case, train, test):
    path = RESULTS / "peers" / f"{case[0]}-{case[1]}-{peer}.json"
    if not path.exists():
        model, topics, _ = PEERS[peer](train, case[1])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(quality(model, topics, train, test, fold_in=True)))
    return json.loads(path.read_text())
