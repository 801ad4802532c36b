"""Estimators that earlier releases pickled, as `stored/record.py` saved them."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skmixture
from skmixture import L1SphericalBasis

FILES = sorted(Path(__file__).parent.glob("stored/format*/*.npz"))


@pytest.fixture(params=FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def stored(request):
    """An unpickled estimator, new rows, and its outputs and attributes of the time."""
    expected = dict(np.load(request.param))
    model, X = pickle.loads(expected.pop("pickle").tobytes()), expected.pop("X")
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    return model, X, expected


def test_it_predicts_as_before(stored):
    model, X, expected = stored
    for name, before in expected.items():
        if name.startswith("early_"):  # the training rows of a stream are not kept
            continue
        now = getattr(model, name)
        now = now(X) if callable(now) else now
        # The faint background of clusters was a bound, and is an estimate.
        faint = name == "score_samples" and hasattr(model, "labels_")
        assert_allclose(now, before, 3e-3 if faint else 1e-4, 1e-5, err_msg=name)


def test_it_clones_and_pickles_again(stored):
    model, X, _ = stored
    assert clone(model).get_params().keys() == type(model)().get_params().keys()
    again = pickle.dumps(model)
    assert b"skmixture." not in again  # private modules are free to move
    assert_array_equal(pickle.loads(again).transform(X), model.transform(X))


def test_a_stream_goes_on(stored):
    model, X, expected = stored
    if hasattr(model, "partial_fit"):
        before = model.score(X)
        model.partial_fit(X)
        assert model.n_documents_ == expected["n_documents_"] + len(X)
        assert model.score(X) > before - 0.1


def test_a_newer_format_is_refused(blocks, monkeypatch):
    monkeypatch.setattr("skmixture._core.persist.FORMAT", 99)
    with pytest.raises(ValueError, match="format 99 by a newer release"):
        pickle.loads(pickle.dumps(L1SphericalBasis(3).fit(blocks)))


class Subclass(L1SphericalBasis):
    pass


def test_a_subclass_pickles_as_itself(blocks):
    copy = pickle.loads(pickle.dumps(Subclass(3).fit(blocks)))
    assert type(copy) is Subclass and copy.n_components_ == 3


@pytest.mark.parametrize("name", skmixture.__all__)
def test_the_source_of_public_names_can_be_read(name):
    assert name in inspect.getsource(getattr(skmixture, name))
