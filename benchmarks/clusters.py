"""KSpikeMixtureEstimator beside topica's GSDMM and k-means on tf-idf.

Run as ``python -m benchmarks.clusters [DATA_FOLDER [TABLE ...]]``. The folder holds
NAME.npz (counts) and NAME.labels.txt (a class on each line) for each of `CORPORA` and
`INTENTS`; without it only simulations run. The table "speed" has the timings alone.
GSDMM accepts one thread only.
"""

import sys
import warnings
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import topica
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.model_selection import train_test_split

from benchmarks._peers import one_pass, token_lists
from benchmarks._report import report, save_figure, timed
from skmixture import KSpikeMixtureEstimator, MixingMeasure
from skmixture.datasets import make_documents, make_spikes
from skmixture.metrics import completion_perplexity, transport_distance

CORPORA = [
    "tweet",
    "googlenews_t",
    "googlenews_ts",
    "searchsnippets",
    "stackoverflow",
    "20ng",
]
INTENTS = ["banking77", "clinc"]
# NMI of GSDMM with a cap of 500, in Yin and Wang (KDD 2014).
PUBLISHED = {"googlenews_t": 0.874, "googlenews_ts": 0.928}
SEEDS = range(3)


def load(folder, name):
    X = sparse.load_npz(folder / f"{name}.npz").tocsr()
    labels = np.array((folder / f"{name}.labels.txt").read_text().splitlines())
    filled = X.getnnz(axis=1) > 0  # topica drops empty documents
    filled &= labels != "oos"  # clinc's queries that belong to no class
    return X[filled], labels[filled]


def spikes(X, k, seed):
    return KSpikeMixtureEstimator(k, random_state=seed).fit_predict(X)


def gsdmm(corpus, k, seed):
    with warnings.catch_warnings(action="ignore"):  # it warns when it fills the cap
        model = topica.GSDMM(k, alpha=0.1, beta=0.1, seed=seed)
        return model.fit(corpus, iters=30).doc_cluster


def kmeans(X, k, seed):
    model = KMeans(k, n_init=10, random_state=seed)
    return model.fit_predict(TfidfTransformer().fit_transform(X))


def trial(method, data, k, labels, seeds):
    """Return the mean NMI, the median time, and the mean ARI between seeds."""
    found, seconds = zip(
        *(timed(partial(method, data, k, s)) for s in seeds), strict=True
    )
    agreements = [ari(*pair) for pair in combinations(found, 2)] or [np.nan]
    scores = [nmi(labels, each) for each in found]
    return np.mean(scores), np.median(seconds), np.mean(agreements)


def clustering(folder):
    known, capped = [], []
    for name in CORPORA + INTENTS:
        X, labels = load(folder, name)
        k, corpus = len(set(labels)), topica.Corpus.from_documents(token_lists(X))
        ours, seconds, agreement = trial(spikes, X, k, labels, SEEDS)
        peer, peer_seconds, _ = trial(gsdmm, corpus, k, labels, SEEDS)
        lloyd, lloyd_seconds, _ = trial(kmeans, X, k, labels, SEEDS[:1])
        known.append(
            {
                "corpus": name,
                "k": k,
                "NMI": ours,
                "GSDMM": peer,
                "k-means": lloyd,
                "ARI between seeds": agreement,
                "seconds": seconds,
                "GSDMM seconds": peer_seconds,
                "k-means seconds": lloyd_seconds,
                "lead on GSDMM": peer_seconds / seconds,
            }
        )
        if name in PUBLISHED:
            ours, seconds, _ = trial(spikes, X, 500, labels, SEEDS)
            peer, peer_seconds, _ = trial(gsdmm, corpus, 500, labels, SEEDS[:1])
            capped.append(
                {
                    "corpus": name,
                    "NMI": ours,
                    "published": PUBLISHED[name],
                    "GSDMM": peer,
                    "seconds": seconds,
                    "lead on GSDMM": peer_seconds / seconds,
                }
            )
    report("clusters_true_k", known)
    report("clusters_cap_500", capped)


def speed(folder):
    rows = []
    for name in CORPORA + INTENTS:
        X, labels = load(folder, name)
        k, corpus = len(set(labels)), topica.Corpus.from_documents(token_lists(X))
        seconds = trial(spikes, X, k, labels, range(5))[1]
        lead = trial(gsdmm, corpus, k, labels, SEEDS[:1])[1] / seconds
        rows.append({"corpus": name, "seconds": seconds, "lead on GSDMM": lead})
    report("clusters_speed", rows)


def streams(folder):
    """Compare one pass in batches of 500 with the batch fit, and with online LDA."""
    rows = []
    for name in CORPORA:
        X, labels = load(folder, name)
        train, test = train_test_split(X, test_size=0.1, random_state=0)
        k = len(set(labels))
        batch = KSpikeMixtureEstimator(k).fit(train)
        ours, seconds = timed(partial(one_pass, KSpikeMixtureEstimator(k), train))
        lda = LatentDirichletAllocation(
            k, batch_size=500, total_samples=train.shape[0], random_state=0
        )
        lda, lda_seconds = timed(partial(one_pass, lda, train))
        rows.append(
            {
                "corpus": name,
                "perplexity / batch": ours.perplexity(test) / batch.perplexity(test),
                "completion": completion_perplexity(ours, test),
                "LDA completion": completion_perplexity(lda, test),
                "seconds": seconds,
                "lead on LDA": lda_seconds / seconds,
            }
        )
    report("clusters_streams", rows)


def dirichlet_spikes(concentration, collinear, seed):
    rng = np.random.default_rng(seed)
    atoms = rng.dirichlet(np.full(100, concentration), 3)
    if collinear:
        atoms[1] = (atoms[0] + atoms[2]) / 2
    truth = MixingMeasure(atoms, rng.dirichlet([10, 10, 10]))
    return make_documents(truth, 200_000, 5, random_state=rng), truth


def recovery():
    """Three spikes over 100 words, from 200,000 documents of 5 words."""
    truths = {
        "Zipf": lambda collinear, seed: make_spikes(
            200_000, collinear=collinear, random_state=seed
        ),
        "Dirichlet(0.3)": partial(dirichlet_spikes, 0.3),
        "Dirichlet(1)": partial(dirichlet_spikes, 1.0),
    }
    rows = []
    for name, make in truths.items():
        for collinear in False, True:
            row = {"topics": name, "on a line": collinear}
            datasets = [make(collinear, seed) for seed in range(100, 104)]
            for solver in "auto", "lp":
                model = KSpikeMixtureEstimator(3, solver=solver)
                errors = [
                    transport_distance(truth, model.fit(X).mixing_measure_)
                    for X, truth in datasets
                ]
                row |= {solver: np.mean(errors), f"{solver}, worst": max(errors)}
            rows.append(row)
    report("clusters_recovery", rows)


def twin_mixtures():
    """Return two mixtures of 3 spikes on a line, with the same first 4 moments.

    The fifth difference of any quartic is zero, so the even and the odd terms of
    (1 - 1)^5 give them the same mean.
    """
    along = np.linspace(0, 1, 6)[:, None]
    atoms = np.repeat(np.hstack([along, 1 - along]), 10, axis=1) / 10
    weights = np.array([1, 5, 10, 10, 5, 1])
    return [MixingMeasure(atoms[side::2], weights[side::2]) for side in (0, 1)]


def aperture():
    """Show that 2k - 1 words tell two mixtures apart, and 2k - 2 words do not."""
    truths = twin_mixtures()
    gap = transport_distance(*truths)
    corpora = [
        make_documents(t, 200_000, 8, random_state=s) for s, t in enumerate(truths)
    ]
    rows = []
    for solver, apertures in ("auto", range(2, 9)), ("lp", range(5, 9)):
        for size in apertures:
            model = KSpikeMixtureEstimator(3, solver=solver, aperture=size)
            fits = [model.fit(X).mixing_measure_ for X in corpora]
            rows.append(
                {
                    "solver": solver,
                    "aperture": size,
                    "error": np.mean(list(map(transport_distance, truths, fits))),
                    "between the fits": transport_distance(*fits),
                    "between the truths": gap,
                }
            )
    table = report("clusters_aperture", rows)

    figure = Figure(figsize=(6.5, 4))
    ax = figure.subplots()
    for solver, part in table.groupby("solver"):
        ax.plot(part["aperture"], part["error"], "o-", label=f'solver="{solver}"')
    ax.plot([2, 4], [gap / 2] * 2, "k--", label="least expected error of any method")
    ax.axvline(5, color="0.8", zorder=0)
    ax.annotate(" 2k − 1", (5, 0.93), xycoords=("data", "axes fraction"), color="0.4")
    ax.set(
        xlabel="aperture (words seen of each document)",
        ylabel="transportation distance, mean of the two",
        title="Two mixtures of k = 3 spikes that agree up to 4 words",
        ylim=(0, None),
    )
    ax.legend(loc="upper right", bbox_to_anchor=(1, 0.88), fontsize="small")
    save_figure("clusters_aperture", figure)


def main(folder=None, *names):
    X, _ = make_spikes(2000)
    for solver in "auto", "lp":  # compile and import before timing
        KSpikeMixtureEstimator(3, solver=solver).fit(X).partial_fit(X).score(X)
    KSpikeMixtureEstimator(1).fit(make_spikes(500, n_words=100)[0])  # dispersed
    tables = {table.__name__: table for table in (clustering, speed, streams)}
    if folder:
        for name in names or ["clustering", "streams"]:
            tables[name](Path(folder))
    if not names:
        recovery()
        aperture()


if __name__ == "__main__":
    main(*sys.argv[1:])
