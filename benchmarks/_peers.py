"""Corpora, other libraries' topic models, and one fold-in that judges them all."""

import warnings

import numpy as np
import tomotopy
import topica
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks._report import timed
from skmixture import SnapshotMixtureEstimator

CORES = 2
BATCH = 500


def split(X):
    """Hold out a random fifth of the rows, and keep the words that the rest use."""
    order = np.random.default_rng(0).permutation(X.shape[0])
    train, test = X[order[len(order) // 5 :]], X[order[: len(order) // 5]]
    seen = np.flatnonzero(train.getnnz(axis=0))
    return train[:, seen], test[:, seen]


def load_split(folder, name):
    return split(sparse.csr_matrix(sparse.load_npz(folder / f"{name}.npz")))


def token_lists(X):
    names, counts = np.arange(X.shape[1]).astype(str).astype(object), X.data.astype(int)
    rows = zip(X.indptr[:-1], X.indptr[1:], strict=True)
    return [
        names[np.repeat(X.indices[a:b], counts[a:b])].tolist() for a, b in rows if b > a
    ]


def one_pass(model, X):
    for start in range(0, X.shape[0], BATCH):
        model.partial_fit(X[start : start + BATCH])
    return model


def _widen(topics, vocabulary, n_words):
    wide = np.full((len(topics), n_words), np.min(topics), float)
    wide[:, np.array(list(vocabulary), int)] = topics
    return wide


def fit_ours(X, k):
    SnapshotMixtureEstimator(k).fit(X[:2000])  # load the kernels
    model, seconds = timed(lambda: SnapshotMixtureEstimator(k).fit(X), repeats=3)
    return model, model.components_, seconds


def fit_topica(X, k, sweeps=100, sampler="cvb0"):
    corpus = topica.Corpus.from_documents(token_lists(X))
    model = topica.LDA(
        k,
        alpha_sum=min(0.1 * k, 10),
        beta=min(0.05, 5 / k),
        sampler=sampler,
        num_threads=CORES,
    )
    _, seconds = timed(
        lambda: model.fit(corpus, iters=sweeps, progress=False, keep_theta_draws=False)
    )
    return model, _widen(model.topic_word, model.vocabulary, X.shape[1]), seconds


def fit_ctm(X, k, steps=40):
    corpus, model = topica.Corpus.from_documents(token_lists(X)), topica.CTM(k)
    options = {"keep_eta_cov": False, "num_threads": CORES, "progress": False}
    with warnings.catch_warnings(action="ignore"):
        _, seconds = timed(lambda: model.fit(corpus, iters=steps, **options))
    return model, _widen(model.topic_word, model.vocabulary, X.shape[1]), seconds


def fit_tomotopy(X, k, sweeps=1000):
    model = tomotopy.LDAModel(k=k, eta=0.05, seed=0)
    model.optim_interval = 10  # it learns an asymmetric α
    for tokens in token_lists(X):
        model.add_doc(tokens)
    with warnings.catch_warnings(action="ignore"):  # threads make it unrepeatable
        _, seconds = timed(lambda: model.train(sweeps, workers=CORES))
    topics = [model.get_topic_word_dist(j) for j in range(k)]
    return model, _widen(topics, model.used_vocabs, X.shape[1]), seconds


def fit_scikit_learn(X, k):
    model = LatentDirichletAllocation(k, n_jobs=CORES, random_state=0)
    _, seconds = timed(lambda: model.fit(X))
    return model, model.components_, seconds


def own_inference(model, X):
    """Return any of these models' topic proportions, for rows that are not empty."""
    if isinstance(model, tomotopy.LDAModel):
        documents = [model.make_doc(tokens) for tokens in token_lists(X)]
        return np.array(model.infer(documents, workers=CORES)[0], float)
    return model.transform(X if isinstance(model, BaseEstimator) else token_lists(X))


class FoldIn(BaseEstimator):
    """Any model's topics, with proportions by 30 EM steps under a prior of 0.1."""

    def fit(self, topics):
        self.components_ = topics / topics.sum(axis=1, keepdims=True)
        return self

    def transform(self, X):
        rows, word_topic = X.tocoo().row, self.components_.T.copy()
        by_entry, ratios = word_topic[X.indices], X.copy()
        mixes = np.ones((X.shape[0], len(self.components_)))
        for _ in range(30):
            ratios.data = X.data / np.einsum("ij,ij->i", mixes[rows], by_entry)
            mixes = mixes * (ratios @ word_topic) + 0.1
        return mixes
