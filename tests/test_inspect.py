"""Tables, matching, stability, trees, novelty and the structure plot."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, is_monotonic
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from skmixture import (
    KSpikeMixtureEstimator,
    MixingMeasure,
    SnapshotMixtureEstimator,
    component_linkage,
    match_topics,
    top_documents,
    top_words,
    topic_effects,
    topic_stability,
    topic_table,
)
from skmixture.datasets import make_documents, make_topics
from skmixture.metrics import coherence, novelty
from skmixture.plot import StructureDisplay, TopWordsDisplay

BOTH = pytest.mark.parametrize(
    "Estimator", [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
)


class Given(BaseEstimator):
    """A model with the public names, whose proportions are its words' overlap."""

    def __init__(self, vocabulary=None, names=()):
        self.vocabulary, self.names = vocabulary, names

    def fit(self, components, weights=None):
        self.components_ = np.asarray(components, float)
        self.weights_ = np.array(weights or [1 / len(components)] * len(components))
        self.n_components_ = np.count_nonzero(self.weights_)
        return self

    def transform(self, X):
        overlap = X @ self.components_.T * (self.weights_ > 0) + 1e-9 * self.weights_
        return overlap / overlap.sum(axis=1, keepdims=True)

    def get_feature_names_out(self):
        free = [f"given{j}" for j in range(len(self.names), len(self.weights_))]
        return np.array([*self.names, *free], object)


WORDS = ["cat", "dog", "the", "bond"]
GAPS = [[5, 3, 2, 0], [1, 1, 1, 1], [0, 0, 4, 6], [1, 1, 1, 1]], [0.7, 0, 0.3, 0]
X = np.array([[0, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [2, 1, 1, 0], [0, 0, 0, 3]])


def test_a_table_by_hand():
    table = topic_table(Given(WORDS).fit(*GAPS), X, n_words=2, n_documents=2)
    assert_array_equal(table["topic"], [0, 2])
    assert table["name"][0] == "0: cat, dog, the"
    assert table["top_words"] == [["cat", "dog"], ["bond", "the"]]
    assert table["best_documents"] == [[1, 3], [4, 2]]
    assert_allclose(table["share"], [0.7, 0.3])
    assert_allclose(table["exclusivity"], [1, (1 + 4 / 6) / 2])
    assert_allclose(table["coherence"], [1, np.log(0.16) / np.log(0.2) - 1])
    assert pd.DataFrame(table).shape == pl.DataFrame(table).shape == (2, 8)


def test_unused_components_appear_nowhere_and_the_rest_keep_their_numbers():
    model = Given({word: j for j, word in enumerate(WORDS)}).fit(*GAPS)
    assert top_words(model, n_words=1) == [["cat"], [], ["bond"]]
    assert top_documents(model, X, 1).tolist() == [[1], [-1], [4]]
    assert len(coherence(model, X)) == 2
    assert len(component_linkage(model)) == 1
    assert_array_equal(topic_effects(model, X, None)["topic"], [0, 2])
    assert_array_equal(match_topics(model, model)["topic_b"], [0, 2])


def test_named_topics_name_tables_and_pictures():
    model = Given(WORDS, ["pets"]).fit(*GAPS)
    assert topic_table(model)["name"][0] == "pets"
    for table in (topic_table(model), topic_effects(model, X, None)):
        assert table["topic"].tolist() == ["pets", "given2"]
    assert TopWordsDisplay.from_estimator(model).titles == [
        "pets (70.0%)",
        "Topic 2 (30.0%)",
    ]
    assert StructureDisplay.from_estimator(model, X).labels[0] == "pets"
    plt.close("all")


def test_the_structure_plot_sorts_each_group_and_keeps_text_as_text():
    model = Given([r"$\a{$", "b", "c", "d"]).fit(*GAPS)
    groups = pd.Categorical(["x", r"$\y{$", r"$\y{$", "x", r"$\y{$"], ["x", r"$\y{$"])
    display = StructureDisplay.from_estimator(model, X, groups)
    one = StructureDisplay.from_estimator(model, X, max_topics=1)
    display.figure_.canvas.draw()
    plt.close("all")
    assert display.groups == ["x (1)", r"$\y{$ (3)"]
    assert_allclose(display.proportions[1][:, 0], [1, 0, 1 / 6], atol=1e-6)
    assert one.ax_.get_legend().get_texts()[0].get_text() == "other topics"


def test_matching_undoes_a_shuffle_of_topics_and_of_named_words():
    topics, words = make_topics(5, 100), np.arange(100).astype(str)
    order = [3, 0, 4, 1, 2]
    a, b = Given(words).fit(topics), Given(words[::-1]).fit(topics[order, ::-1])
    pairs = match_topics(a, b)
    assert_array_equal(pairs["topic_b"], np.argsort(order))
    assert_allclose(pairs["similarity"], 1)
    assert_array_equal(match_topics(a, Given().fit(topics[3:]))["topic_a"], [3, 4])
    with pytest.raises(ValueError, match="100 and 50 words"):
        match_topics(a, Given().fit(topics[:, :50]))


def test_words_that_all_topics_share_make_none_alike():
    topics = np.column_stack([np.full(4, 20), np.eye(4)])
    pairs = match_topics(Given().fit(topics[:2]), Given().fit(topics[2:]))
    assert_allclose(pairs["similarity"], 0, atol=1e-6)


def test_a_tree_finds_families_of_topics():
    topics = make_topics(3, 500)[[0, 1, 2] * 3] + make_topics(9, 500, random_state=1)
    tree = component_linkage(Given().fit(topics))
    families = fcluster(tree, 3, "maxclust").reshape(3, 3)
    assert is_monotonic(tree)
    assert (families == families[0]).all() and len(set(families[0])) == 3
    with pytest.raises(ValueError, match="one component"):
        component_linkage(Given().fit(topics[:1]))


@pytest.mark.parametrize(
    "model",
    [
        SnapshotMixtureEstimator(5),
        LatentDirichletAllocation(5, max_iter=5, random_state=0),
    ],
)
def test_true_topics_are_stable_and_surplus_ones_are_not(model):
    topics = make_topics(3, 200)
    counts = make_documents(MixingMeasure(topics), 300, 40)
    before = pickle.dumps(model.fit(counts))
    stability = topic_stability(model, counts, 4)
    assert pickle.dumps(model) == before
    true = match_topics(Given().fit(topics), model)["topic_b"]
    assert stability[true].min() > np.delete(stability, true).max(initial=0.7)
    assert_array_equal(stability, topic_stability(model, counts[::-1], 4))


@BOTH
def test_novelty_finds_a_new_subject_whatever_the_length(Estimator):
    topics, lengths = make_topics(5, 500), np.tile([8, 200], 200)
    model = Estimator(4).fit(make_documents(MixingMeasure(topics[:4]), 1000, 30))
    old, new = (
        novelty(
            model, make_documents(MixingMeasure(part), 400, lengths, random_state=1)
        )
        for part in (topics[:4], topics[4:])
    )
    assert roc_auc_score([0] * 400 + [1] * 400, [*old, *new]) > 0.98
    assert abs(old[::2].mean() - old[1::2].mean()) < 0.25 * (new.mean() - old.mean())
    assert novelty(model, np.zeros((1, 500))) == 0


def test_repeating_its_words_does_not_make_a_row_familiar():
    topics, rng = make_topics(4, 300), np.random.default_rng(0)
    bursty = rng.multinomial(
        40, [rng.dirichlet(30 * topics[i % 3]) for i in range(600)]
    )
    model = KSpikeMixtureEstimator(3).fit(bursty)
    stranger = make_documents(MixingMeasure(topics[3:]), 50, 5)
    assert (
        np.median(novelty(model, 8 * stranger)) > 0 > np.median(novelty(model, bursty))
    )


@BOTH
def test_a_pipeline_reads_as_its_last_step_does(Estimator, blocks):
    texts = [
        " ".join(f"w{j}" for j in np.repeat(range(30), row)) for row in blocks.toarray()
    ]
    pipeline = make_pipeline(CountVectorizer(), Estimator(3)).fit(texts)
    counts, words = pipeline[0].transform(texts), pipeline[0].get_feature_names_out()
    frame = pd.DataFrame(counts.toarray(), columns=words)
    model = clone(pipeline[-1]).fit(frame)
    for function in (novelty, topic_table, lambda *both: topic_stability(*both, 2)):
        np.testing.assert_equal(function(pipeline, texts), function(model, frame))
    with pytest.raises(ValueError, match="not those that were fitted"):
        topic_table(model, frame.iloc[:, ::-1])


def test_keywords_survive_the_refits_even_if_a_half_lacks_them(blocks):
    frame = pd.DataFrame(blocks.toarray()).add_prefix("w").assign(rare=0)
    frame.loc[0, "rare"] = 3
    keywords = {"last": ["w25", "w26"], "odd": ["rare"]}
    model = SnapshotMixtureEstimator(4, keywords=keywords).fit(frame)
    assert topic_table(model, frame)["name"][:2] == ["last", "odd"]
    assert topic_stability(model, frame, 2)[0] > 0.9
    table = topic_effects(model, frame, frame.w25 + frame.w26 > 0)
    assert table["topic"][1] == "last" and table["lower"][1] > 0.8
