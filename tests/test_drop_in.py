"""The topic model in place of scikit-learn's LDA, also under that library's tests."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import digamma
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

from skmixture import SnapshotMixtureEstimator
from skmixture.datasets import load_docstrings

# Private names, printed text, and the differences that docs/from-lda.md lists.
DIFFERENT = [
    "preplexity_mismatch",
    "verbosity",
    "no_component_error",
    "feature_names_out",
    "default_prior_params",
    "score_perplexity",
    "empty_docs",
]
SWAPPED = """
import sys, pytest, sklearn.decomposition, skmixture
sklearn.decomposition.LatentDirichletAllocation = skmixture.SnapshotMixtureEstimator
sys.exit(pytest.main(sys.argv[1:]))
"""
X = CountVectorizer(stop_words="english", min_df=3).fit_transform(
    load_docstrings().data
)


def test_scikit_learns_tests_of_lda_pass():
    path = find_spec("sklearn.decomposition.tests.test_online_lda").origin
    options = ["-q", "-p", "no:cacheprovider", "-k", f"not ({' or '.join(DIFFERENT)})"]
    # Or whether pytest finds that library's fixtures depends on where it is installed.
    root = find_spec("sklearn").submodule_search_locations[0]
    options += [f"--rootdir={root}", f"--confcutdir={root}"]
    result = subprocess.run(
        [sys.executable, "-c", SWAPPED, path, *options], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


def test_every_argument_of_lda_is_taken(blocks):
    model = SnapshotMixtureEstimator(**LatentDirichletAllocation(3).get_params()).fit(
        blocks
    )
    counts = model.word_counts_ + model.topic_word_prior_
    expected = digamma(counts) - digamma(counts.sum(axis=1, keepdims=True))
    assert_allclose(
        model.exp_dirichlet_component_, np.exp(expected), rtol=1e-4, atol=1e-12
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("max_iter", [5, 10, 20])
def test_the_usual_few_iterations_give_a_good_fit(max_iter):
    held = np.arange(X.shape[0]) % 5 == 0
    short, full = (
        SnapshotMixtureEstimator(max_iter=n).fit(X[~held]) for n in (max_iter, 100)
    )
    assert short.n_iter_ <= max_iter
    assert short.perplexity(X[held]) < 1.02 * full.perplexity(X[held])
    assert short.bound_ == pytest.approx(short.perplexity(X[~held]), rel=0.01)


def test_perp_tol_ends_a_fit_only_when_it_is_evaluated():
    plain, evaluated = (
        SnapshotMixtureEstimator(max_iter=12, tol=0, perp_tol=50, evaluate_every=n).fit(
            X
        )
        for n in (-1, 1)
    )
    assert evaluated.n_iter_ < plain.n_iter_


def test_a_long_documents_sweeps_can_be_limited():
    long = np.asarray(X[:300].sum(axis=0))
    exact, limited, loose = (
        SnapshotMixtureEstimator(**limit).fit(X).transform(long)
        for limit in ({}, {"max_doc_update_iter": 1}, {"mean_change_tol": 100})
    )
    assert np.abs(exact - limited).sum() > np.abs(exact - loose).sum() > 0.01
