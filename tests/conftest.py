import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import StandardScaler

from skmixture.datasets import make_blocks


@pytest.fixture
def blocks():
    """Counts of 300 documents of 30 words, from 3 topics on disjoint sets of 10."""
    return make_blocks()[0]


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    """A library of DataFrames whose column names scikit-learn reads."""
    scaler = StandardScaler().fit(request.param.DataFrame({"a": [0.0, 1.0]}))
    if not hasattr(scaler, "feature_names_in_"):
        pytest.skip("this scikit-learn is older than this polars")
    return request.param
