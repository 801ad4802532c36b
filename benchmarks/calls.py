"""The public names that no other script times, each beside its nearest peer.

Run as ``python -m benchmarks.calls [GROUP ...]``. A lead is the peer's time over ours,
so below 1 is a loss. Where no library has the call, the peer is the few lines that a
user would write. Small inputs are 200 documents on 300 words with k = 5, or 100 rows;
large ones 20,000 documents on 5,000 words with k = 30, or 100,000 rows.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import ot
from gensim.corpora import Dictionary
from gensim.matutils import Sparse2Corpus
from gensim.models import CoherenceModel, LdaModel
from matplotlib import pyplot as plt
from scipy import stats
from scipy.cluster.hierarchy import linkage
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_files, make_multilabel_classification
from sklearn.decomposition import PCA, LatentDirichletAllocation
from sklearn.utils import resample

import skmixture
from benchmarks._report import report
from benchmarks.coins import BetaBinomial, Rates
from benchmarks.corners import quickest
from benchmarks.scale import make_corpus
from skmixture import MixingMeasure, datasets, metrics, plot

CORPORA = {"small": (200, 300, 5), "large": (20_000, 5000, 30)}
ROWS = {"small": 100, "large": 100_000}
LDA_SCRIPT = """import sys
from sklearn.datasets import load_files
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
texts = load_files(sys.argv[1]).data
counts = CountVectorizer(stop_words="english", min_df=3).fit_transform(texts)
LatentDirichletAllocation(10).fit(counts)"""
rng = np.random.default_rng(0)


@cache
def topics(size):
    """Return a corpus, our model, and scikit-learn's LDA with the same topics."""
    X, k = make_corpus(*CORPORA[size]), CORPORA[size][2]
    model = skmixture.SnapshotMixtureEstimator(k).fit(X)
    lda = LatentDirichletAllocation(k, max_iter=1).fit(X[:100])
    lda.exp_dirichlet_component_ = np.ascontiguousarray(model.exp_dirichlet_component_)
    return X, model, lda


@cache
def coins(size):
    totals = rng.integers(5, 200, ROWS[size])
    X = np.column_stack([rng.binomial(totals, rng.beta(3, 9, len(totals))), totals])
    model = Rates().fit(X)
    model.score(X[:1]), model.sample_posterior(X[:1], 1)  # compile the kernels
    return X, model, BetaBinomial().fit(X)


def reading(size):
    X, model, lda = topics(size)
    table, (k, n_words) = model.components_, model.components_.shape
    documents = list(Sparse2Corpus(X, documents_columns=False))
    words = Dictionary.from_corpus([[(word, 1) for word in range(n_words)]])
    gensim = LdaModel(documents[:100], k, words)
    gensim.state.sstats = model.word_counts_.copy()
    clusters = skmixture.KSpikeMixtureEstimator(k).fit(X)
    centres, z = KMeans(k, max_iter=5).fit(X.astype(float)), rng.random((X.shape[0], 2))
    yield (
        "top_words",
        partial(skmixture.top_words, model),
        "argsort",
        lambda: np.argsort(-table)[:, :10],
    )
    yield (
        "topic_table",
        partial(skmixture.topic_table, model, X),
        "gensim's top_topics",
        partial(gensim.top_topics, documents, topn=10),
    )
    yield (
        "coherence",
        partial(metrics.coherence, model, X),
        "gensim's CoherenceModel",
        lambda: CoherenceModel(
            gensim, corpus=documents, coherence="u_mass", topn=10
        ).get_coherence(),
    )
    yield (
        "topic_effects",
        partial(skmixture.topic_effects, model, X, z),
        "LDA's transform and lstsq",
        lambda: np.linalg.lstsq(z, lda.transform(X)),
    )
    yield (
        "topic_stability",
        partial(skmixture.topic_stability, model, X, 2),
        "fits to resamples",
        lambda: [clone(model).fit(resample(X)) for _ in range(2)],
    )
    yield (
        "match_topics",
        partial(skmixture.match_topics, model, model),
        "gensim's diff",
        partial(gensim.diff, gensim, "hellinger", annotation=False),
    )
    yield (
        "component_linkage",
        partial(skmixture.component_linkage, model),
        "scipy's linkage",
        lambda: linkage(np.sqrt(table), "ward"),
    )
    yield (
        "completion_scorer",
        partial(metrics.completion_scorer, model, X),
        "LDA's score",
        partial(lda.score, X),
    )
    yield (
        "novelty",
        partial(metrics.novelty, clusters, X),
        "KMeans's transform",
        lambda: centres.transform(X).min(axis=1),
    )


def measures(size):
    n_atoms, (_, n_words, k) = {"small": 10, "large": 500}[size], CORPORA[size]
    axes = datasets.make_topics(k, n_words)
    mixes, others = rng.dirichlet(np.ones(k), (2, n_atoms))
    a, b = (MixingMeasure(each, components=axes) for each in (mixes, others))
    atoms, biases = a.atoms, rng.random((2, ROWS[size]))
    lines = [MixingMeasure(np.column_stack([p, 1 - p])) for p in biases]
    yield "MixingMeasure", partial(MixingMeasure, atoms), "a copy", atoms.copy
    yield "atoms", lambda: a.atoms, "a product", lambda: mixes @ axes
    yield "mean", a.mean, "two products", lambda: a.weights @ mixes @ axes
    yield (
        "sample",
        partial(a.sample, n_atoms, 0),
        "choice",
        lambda: rng.choice(mixes, n_atoms, p=a.weights) @ axes,
    )
    yield (
        "transport_distance",
        partial(metrics.transport_distance, a, b),
        "POT's emd2",
        lambda: ot.emd2([], [], ot.dist(mixes @ axes, others @ axes, "cityblock")),
    )
    yield (
        "transport_distance, coins",
        partial(metrics.transport_distance, *lines),
        "scipy's wasserstein_distance",
        partial(stats.wasserstein_distance, *biases),
    )


def rates(size):
    X, model, beta = coins(size)

    def tails(rows=X):
        return stats.beta.sf(0.3, *beta.posterior(rows))

    def band():
        shapes = [BetaBinomial().fit(resample(X[:10_000])).shape for _ in range(32)]
        return stats.beta.cdf([[0.2], [0.3]], *np.transpose(shapes))

    calls = {
        "predict": (partial(model.predict, X), partial(beta.predict, X)),
        "transform": (partial(model.transform, X), partial(beta.predict, X)),
        "score": (partial(model.score, X), partial(beta.score_samples, X)),
        "perplexity": (partial(model.perplexity, X), partial(beta.score_samples, X)),
        "tail_probability": (partial(model.tail_probability, X, 0.3), tails),
        "tail_probability, one row": (
            partial(model.tail_probability, X[:1], 0.3),
            partial(tails, X[:1]),
        ),
        "discoveries": (
            partial(model.discoveries, X, 0.3),
            lambda: np.sort(1 - tails()).cumsum(),
        ),
        "sample_posterior": (
            partial(model.sample_posterior, X, 100),
            lambda: rng.beta(*beta.posterior(X), (100, len(X))),
        ),
        "prior_band": (partial(model.prior_band, [0.2, 0.3]), band),
        "sample": (
            partial(model.sample, len(X)),
            partial(stats.betabinom.rvs, 100, *beta.shape, size=len(X)),
        ),
    }
    for name, (ours, theirs) in calls.items():
        yield name, ours, "a beta-binomial", theirs


def histograms(size):
    X = rng.normal(size=(ROWS[size], 1))
    model = skmixture.VariableWidthHistogram().fit(X)
    model.score(X[:1])  # compile the kernels
    peer = stats.rv_histogram((model.densities_[0], model.bin_edges_[0]), density=True)
    for name, theirs in [
        ("score_samples", peer.logpdf),
        ("score", peer.logpdf),
        ("cdf", peer.cdf),
    ]:
        yield name, partial(getattr(model, name), X), "rv_histogram", partial(theirs, X)
    draw = partial(peer.rvs, size=len(X))
    yield "sample", partial(model.sample, len(X)), "rv_histogram", draw


def generators(size):
    n, n_words, k = CORPORA[size]
    peer = (
        "make_multilabel_classification",
        partial(
            make_multilabel_classification,
            n,
            n_words,
            n_classes=k,
            length=20,
            sparse=True,
        ),
    )
    truth = datasets.make_mixture(1, n_words, k)[1]
    yield "make_mixture", partial(datasets.make_mixture, n, n_words, k), *peer
    yield "make_spikes", partial(datasets.make_spikes, n, n_words, k, n_words=20), *peer
    yield "make_blocks", partial(datasets.make_blocks, n, k, n_words=20), *peer
    yield "make_documents", partial(datasets.make_documents, truth, n), *peer
    yield (
        "make_topics",
        partial(datasets.make_topics, k, n_words),
        "dirichlet",
        partial(rng.dirichlet, np.full(n_words, 0.1), k),
    )
    yield (
        "make_coins",
        partial(datasets.make_coins, ROWS[size]),
        "scipy's binom",
        lambda: stats.binom.rvs(10, rng.choice([0.2, 0.7], ROWS[size])),
    )


def drawn(picture, *arguments):
    picture(*arguments)
    plt.gcf().canvas.draw()
    plt.close("all")


def pictures(size):
    """Each peer draws the same marks with matplotlib, from scikit-learn's results."""
    (X, model, lda), (flips, rates, beta) = topics(size), coins(size)
    k, values = model.n_components, rng.normal(size=ROWS[size])
    z, names = rng.random(X.shape[0]), np.arange(X.shape[1]).astype(str)

    def bars():
        axes = plt.subplots(-(-k // 5), 5, layout="constrained")[1]
        for ax, topic in zip(axes.flat, model.components_, strict=True):
            best = np.argsort(topic)[-10:]
            ax.barh(names[best], topic[best])

    def curves():
        axes = plt.subplots(-(-k // 5), 5, layout="constrained")[1]
        for ax, line in zip(
            axes.flat, np.polyfit(z, lda.transform(X), 1).T, strict=True
        ):
            ax.plot([0, 1], np.polyval(line, [0, 1]))

    def intervals():
        first, second = plt.subplots(1, 2, layout="constrained")[1]
        first.hist(flips[:, 0] / flips[:, 1], 50)
        second.hlines(np.arange(25), *beta.credible_interval(flips[:25]).T)

    peers = {
        plot.TopWordsDisplay: ((model, names), bars),
        plot.TopicEffectsDisplay: ((model, X, z), curves),
        plot.StructureDisplay: (
            (model, X),
            lambda: plt.stackplot(np.arange(len(z)), lda.transform(X).T),
        ),
        plot.MixingMeasureDisplay: (
            (model,),
            lambda: plt.scatter(*PCA(2).fit_transform(lda.transform(X)).T),
        ),
        plot.CoinDisplay: ((rates, flips), intervals),
    }
    for Display, (arguments, peer) in peers.items():
        ours = partial(drawn, Display.from_estimator, *arguments)
        yield Display.__name__, ours, "matplotlib", partial(drawn, peer)
    ours = partial(drawn, plot.HistogramDisplay.from_values, values)
    yield "HistogramDisplay", ours, "hist", partial(drawn, plt.hist, values, "auto")


def command(size):
    texts = datasets.load_docstrings().data[: {"small": 100, "large": None}[size]]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts").mkdir()
        for number, text in enumerate(texts):
            Path(folder, "texts", f"{number}.txt").write_text(text, "utf-8")
        ours, theirs = (
            partial(subprocess.check_output, [sys.executable, *arguments, folder])
            for arguments in (["-m", "skmixture"], ["-c", LDA_SCRIPT])
        )
        yield "python -m skmixture", ours, "a script with LDA", theirs
        if size == "large":
            read = partial(load_files, folder)
            yield "load_docstrings", datasets.load_docstrings, "load_files", read


GROUPS = [reading, measures, rates, histograms, generators, pictures, command]


def compare(group):
    rows = {}
    for size in "small", "large":
        for name, ours, peer, theirs in group(size):
            seconds = quickest(ours)
            row = rows.setdefault(name, {"call": name, "peer": peer})
            row[f"{size}: ms"] = 1e3 * seconds
            row[f"{size}: lead"] = quickest(theirs) / seconds
    return rows.values()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    for group in GROUPS:
        if group.__name__ in sys.argv or not sys.argv[1:]:
            report(f"calls_{group.__name__}", compare(group))
