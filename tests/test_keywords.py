"""Topics named by keywords."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skmixture import MixingMeasure, SnapshotMixtureEstimator, top_words
from skmixture.datasets import make_blocks, make_documents, make_topics

WORDS = [f"w{i}" for i in range(40)]
BLOCKS = make_blocks(1, 4)[1].atoms
X = make_documents(MixingMeasure(BLOCKS, [8, 1, 2, 4]), 1500, 20)
KEYWORDS = {"small": ["w10", "w11"], "large": ["w3"]}


def model(**parameters):
    return SnapshotMixtureEstimator(
        4, **{"keywords": KEYWORDS, "vocabulary": WORDS} | parameters
    )


def streamed(estimator, X):
    for start in range(0, X.shape[0], 300):
        estimator.partial_fit(X[start : start + 300])
    return estimator


@pytest.mark.parametrize(
    "fit",
    [
        lambda: model().fit(X),
        lambda: model(prune=True).fit(X),
        lambda: model(learning_method="online").fit(X),
        lambda: streamed(model(), X),
        lambda: model().fit(da.from_array(X, (500, -1), asarray=False)),
        lambda: pickle.loads(pickle.dumps(model().fit(X[:900]))).partial_fit(X[900:]),
    ],
)
def test_named_topics_come_first_and_the_rest_by_weight(fit):
    fitted = fit()
    assert np.abs(fitted.components_ - BLOCKS[[1, 0, 3, 2]]).sum(axis=1).max() < 0.15
    assert list(fitted.get_feature_names_out()[:3]) == [
        *KEYWORDS,
        "snapshotmixtureestimator2",
    ]


def test_any_way_to_name_the_columns_gives_the_same_topics():
    expected = model().fit(X).components_
    backwards = {word: WORDS.index(word) for word in reversed(WORDS)}
    assert_array_equal(clone(model(vocabulary=backwards)).fit(X).components_, expected)
    frame = pd.DataFrame(X.toarray(), columns=WORDS)
    named = model(vocabulary=None).set_output(transform="pandas")
    assert list(named.fit_transform(frame).columns[:2]) == list(KEYWORDS)
    assert_array_equal(named.components_, expected)


def test_emphasis_leaves_counts_and_scores_as_they_are():
    named, free = model().fit(X), SnapshotMixtureEstimator(4).fit(X)
    assert_allclose(
        named.word_counts_.sum(axis=0), free.word_counts_.sum(axis=0), rtol=1e-4
    )
    assert named.perplexity(X) == pytest.approx(free.perplexity(X), rel=0.01)


def test_a_rare_theme_is_not_taken_over_by_a_large_subject():
    topics = make_topics(9, 1000)
    counts = make_documents(MixingMeasure(topics, [0.06] + [1] * 8), 6000, 40)
    theme = np.argsort(-topics[0])[:3].tolist()
    fitted = SnapshotMixtureEstimator(
        6, keywords={"rare": theme}, vocabulary=range(1000)
    ).fit(counts)
    assert set(theme) <= set(top_words(fitted)[0])


def test_unknown_keywords_are_named():
    with pytest.warns(UserWarning, match=r"'Mars' \(space\)"):
        model(keywords={"space": ["w1", "Mars"]}).fit(X)
    with pytest.raises(ValueError, match="No keyword of the topic 'space'"):
        model(keywords={"space": ["Mars"]}).fit(X)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"vocabulary": None}, "need the words"),
        ({"vocabulary": WORDS[1:]}, "has 39 words"),
        ({"keywords": {"a": "w1"}}, "list of words"),
        ({"keywords": [["w1"]]}, "list of words"),
        ({"keywords": {word: [word] for word in WORDS}}, "as many n_components"),
    ],
)
def test_mistakes_name_their_cause(parameters, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        model(**parameters).fit(X)


def test_a_theme_may_be_absent_from_a_fold():
    absent = X[np.ravel(X[:, 10:20].sum(axis=1)) == 0]
    fitted = model().fit(absent)
    assert fitted.weights_[0] < 0.02 and np.isfinite(fitted.score(X))
