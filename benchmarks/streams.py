"""One pass of partial_fit, and a Dask fit, beside the fit in memory.

Run as ``python -m benchmarks.streams FOLDER TABLE [NAME:K ...]``, with a folder as for
`benchmarks.topics`. TABLE is topics, clusters, speed or dask; for dask, a case is
NAME:K:BLOCKS.
"""

import sys
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaMulticore
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks._report import report, timed
from benchmarks._tasks import MAX_TEST_ROWS, cases, load
from benchmarks.scale import ESTIMATORS, make_corpus
from skmixture import KSpikeMixtureEstimator, SnapshotMixtureEstimator
from skmixture.metrics import completion_perplexity

BATCH, CORES = 500, 2
CLUSTERS = [
    "tweet:89",
    "googlenews_t:152",
    "googlenews_ts:152",
    "searchsnippets:8",
    "stackoverflow:20",
    "banking77:77",
    "clinc:150",
]
TIMED = ["msweb:10", "searchsnippets:20", "ap:50", "20ng:20", "nips:50"]

# A number stands for so many synthetic documents. The last corpus is too large to keep.
BLOCKED = [
    "20ng:20:4",
    "20ng:20:36",
    "pbmc:10:8",
    "30000:10:36",
    "290000:20:8",
    "500000:10:8",
]


def read(folder, name):
    """Return training rows shuffled, those sorted by label or None, and the rest."""
    X, path = load(folder, name), Path(folder) / f"{name}.labels.txt"
    order = np.random.default_rng(0).permutation(X.shape[0])
    test, train = np.split(order, [len(order) // 5])
    X, by_label = X[:, np.flatnonzero(X[train].getnnz(axis=0))], None
    if path.exists():
        labels = np.array(path.read_text().splitlines())[train]
        by_label = X[train[np.argsort(labels, kind="stable")]]
    return X[train], by_label, X[test[:MAX_TEST_ROWS]]


def one_pass(make, X):
    model = make()
    for start in range(0, X.shape[0], BATCH):
        model.partial_fit(X[start : start + BATCH])
    return model


def accuracy(Estimator, perplexity, folder, name, k):
    """Divide a stream's held-out perplexity by that of the batch fit."""
    make, (*orders, test) = partial(Estimator, k), read(folder, name)
    batch = perplexity(make().fit(orders[0]), test)
    return {
        order: np.nan if X is None else perplexity(one_pass(make, X), test) / batch
        for order, X in zip(["shuffled", "sorted"], orders, strict=True)
    }


def speed(folder, name, k):
    """Divide the time of each peer's one pass by ours."""
    X = read(folder, name)[0]
    ours = timed(partial(one_pass, partial(SnapshotMixtureEstimator, k), X), 3)[1]
    lda = partial(
        LatentDirichletAllocation, k, total_samples=X.shape[0], batch_size=BATCH
    )
    gensim = partial(
        LdaMulticore,
        list(Sparse2Corpus(X, documents_columns=False)),
        k,
        {word: word for word in range(X.shape[1])},
        workers=CORES,
        chunksize=BATCH,
        eval_every=None,
    )
    by_jobs = [
        timed(partial(one_pass, partial(lda, n_jobs=n), X))[1] for n in (1, CORES)
    ]
    return {
        "seconds": ours,
        "lead on scikit-learn": min(by_jobs) / ours,
        "lead on gensim": timed(gensim)[1] / ours,
    }


def on_dask(folder, name, k, n_blocks):
    """Divide the time and held-out perplexity of Dask fits by those in memory."""
    if name.isdigit():
        X = make_corpus(int(name) + 2000, 5000, k)
        train, test = X[2000:], X[:2000]
    else:
        train, _, test = read(folder, name)
    blocks = da.from_array(train, (train.shape[0] // n_blocks + 1, -1), asarray=False)
    row = {"corpus": f"{name}, k={k}", "nonzeros": train.nnz, "blocks": n_blocks}
    for label, Estimator in zip(
        ["topics", "clusters", "basis"], ESTIMATORS, strict=True
    ):
        Estimator(k).fit(train[:1000])  # load the kernels
        (memory, seconds), (lazy, lazy_seconds) = (
            timed(partial(Estimator(k).fit, X), 3 if train.nnz < 2e6 else 1)
            for X in (train, blocks)
        )
        row[f"{label}: time"] = lazy_seconds / seconds
        if hasattr(lazy, "perplexity"):
            row[f"{label}: perplexity"] = lazy.perplexity(test) / memory.perplexity(
                test
            )
    return row


TABLES = {
    "topics": (partial(accuracy, SnapshotMixtureEstimator, completion_perplexity), []),
    "clusters": (
        partial(accuracy, KSpikeMixtureEstimator, KSpikeMixtureEstimator.perplexity),
        CLUSTERS,
    ),
    "speed": (speed, TIMED),
}


def main(folder, table, *names):
    if table == "dask":
        given = (text.split(":") for text in names or BLOCKED)
        rows = [on_dask(folder, name, int(k), int(n)) for name, k, n in given]
        return report("streams_dask", rows)
    measure, usual = TABLES[table]
    rows = [
        {"corpus": f"{name}, k={k}", **measure(folder, name, k)}
        for name, k in cases(names or usual)
    ]
    report(f"streams_{table}", rows)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
