"""One pass of partial_fit, and a Dask fit, beside the fit in memory.

Run as ``python -m benchmarks.streams FOLDER NAME:K [NAME:K ...]``, with a folder as
for `benchmarks.topics`. The online peers are scikit-learn's LDA and gensim's.
"""

import sys
from functools import partial
from pathlib import Path

import dask.array as da
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks._peers import BATCH, CORES, FoldIn, load_split, one_pass
from benchmarks._report import report, timed
from skmixture import SnapshotMixtureEstimator
from skmixture.metrics import completion_perplexity


def stream(make, X):
    return one_pass(make(), X).components_


def compare(folder, name, k):
    train, test = load_split(folder, name)
    ours = partial(SnapshotMixtureEstimator, k)
    lda = partial(
        LatentDirichletAllocation, k, total_samples=train.shape[0], random_state=0
    )
    documents = list(Sparse2Corpus(train, documents_columns=False))
    words = {word: word for word in range(train.shape[1])}
    blocks = da.from_array(train, (train.shape[0] // 8 + 1, -1), asarray=False)
    runs = {
        "batch": (lambda: ours().fit(train).components_, 3),
        "stream": (lambda: stream(ours, train), 3),
        "dask": (lambda: ours().fit(blocks).components_, 1),
        "scikit-learn": (lambda: stream(lda, train), 1),
        "scikit-learn, both cores": (
            lambda: stream(partial(lda, n_jobs=CORES), train),
            1,
        ),
        "gensim": (
            lambda: LdaModel(
                documents, k, words, chunksize=BATCH, eval_every=None, random_state=0
            ).get_topics(),
            1,
        ),
    }
    perplexity, seconds = {}, {}
    for label, (run, repeats) in runs.items():
        topics, seconds[label] = timed(run, repeats)
        perplexity[label] = completion_perplexity(
            FoldIn().fit(topics.astype(float)), test
        )
    peers = list(runs)[3:]
    return {
        "corpus": f"{name}, k={k}",
        "stream / batch": perplexity["stream"] / perplexity["batch"],
        "stream / best peer": perplexity["stream"] / min(map(perplexity.get, peers)),
        "stream speed-up": min(map(seconds.get, peers)) / seconds["stream"],
        "dask / batch": perplexity["dask"] / perplexity["batch"],
        "dask time / batch": seconds["dask"] / seconds["batch"],
    }


def main(folder, *names):
    cases = [name.split(":") for name in names]
    report("streams", [compare(Path(folder), name, int(k)) for name, k in cases])


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
