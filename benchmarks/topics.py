"""SnapshotMixtureEstimator beside topica, tomotopy and scikit-learn's LDA.

Run as ``python -m benchmarks.topics FOLDER [NAME:K ...]``. The folder holds count
matrices saved by ``scipy.sparse.save_npz``. With no names, every NAME.npz is used,
with the numbers of topics in `TOPICS`, or 20.
"""

import sys
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from scipy import sparse

from benchmarks import _peers
from benchmarks._report import geometric_mean, report, save_figure, timed
from skmixture.metrics import coherence, completion_perplexity

TOPICS = {
    "20ng": [20, 100],
    "ap": [50],
    "nips": [50],
    "wordnet": [50],
    "pbmc": [10],
    "msweb": [10],
}
MODELS = {
    "skmixture": _peers.fit_ours,
    "topica": _peers.fit_topica,
    "tomotopy": _peers.fit_tomotopy,
    "scikit-learn": _peers.fit_scikit_learn,
}


def compare(folder, name, k):
    train, test = _peers.load_split(folder, name)
    for label, fit in MODELS.items():
        model, topics, seconds = fit(train, k)
        judge = _peers.FoldIn().fit(topics)
        row = {
            "corpus": f"{name}, k={k}",
            "model": label,
            "seconds": seconds,
            "perplexity": completion_perplexity(judge, test),
            "npmi": coherence(judge, sparse.vstack([train, test])).mean(),
        }
        if label in ("skmixture", "scikit-learn"):
            row["transform"] = timed(partial(model.transform, test), repeats=3)[1]
        print(f"{name}, k={k}: {label} took {seconds:.2f} s", flush=True)
        yield row


def summarise(table):
    for corpus, rows in table.groupby("corpus", sort=False):
        rows = rows.set_index("model")
        ours, peers = rows.loc["skmixture"], rows.drop("skmixture")
        yield {
            "corpus": corpus,
            "perplexity / best peer": ours.perplexity / peers.perplexity.min(),
            "fit speed-up": peers.seconds.min() / ours.seconds,
            "transform speed-up": peers["transform"].min() / ours["transform"],
        }


def draw(table):
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    ours = table[table.model == "skmixture"].set_index("corpus")
    for label, rows in table.set_index("corpus").groupby("model", sort=False):
        axes.scatter(rows.seconds, rows.perplexity / ours.perplexity, label=label)
    axes.set(xscale="log", xlabel="seconds to fit", ylabel="perplexity / skmixture's")
    axes.legend(title="a point for each corpus")
    return figure


def main(folder, *names):
    folder = Path(folder)
    cases = [name.split(":") for name in names] or [
        (path.stem, k)
        for path in sorted(folder.glob("*.npz"))
        for k in TOPICS.get(path.stem, [20])
    ]
    if not cases:
        sys.exit(f"{folder} holds no .npz files.")
    table = report(
        "topics", [row for name, k in cases for row in compare(folder, name, int(k))]
    )
    ratios = report("topics_ratios", summarise(table)).set_index("corpus")
    print(f"\ngeometric means\n{ratios.apply(geometric_mean).to_string()}")
    print(f"\nmean NPMI\n{table.groupby('model').npmi.mean().to_string()}")
    save_figure("topics", draw(table))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
