import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skmixture import VariableWidthHistogram
from skmixture.plot import HistogramDisplay

normal, cauchy = np.random.default_rng(0).standard_t([[1e9], [1]], (2, 5000))


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("x", "scales"),
    [
        (normal, ("linear", "linear")),
        ([3.0], ("linear", "linear")),
        (np.maximum(normal, 0), ("linear", "log")),
        (np.where(cauchy > 2.5, cauchy % 3 + 3, 0), ("linear", "log")),
        (cauchy, ("symlog", "log")),
        (1 + np.abs(cauchy), ("log", "log")),
        (5000 + cauchy, ("function", "log")),
    ],
)
def test_axes_suit_the_data_and_show_every_bin(x, scales):
    display = HistogramDisplay.from_values(x)
    display.figure_.canvas.draw()
    assert (display.ax_.get_xscale(), display.ax_.get_yscale()) == scales
    low, high = display.ax_.get_xlim()
    assert low <= display.edges[0] and display.edges[-1] <= high


def test_from_estimator_draws_the_named_column_where_asked():
    model = VariableWidthHistogram().fit(pd.DataFrame({"a": normal, "b": cauchy}))
    _, ax = plt.subplots()
    display = HistogramDisplay.from_estimator(model, "b", ax=ax, xscale="linear")
    assert_array_equal(display.stairs_.get_data().edges, model.bin_edges_[1])
    assert_array_equal(display.stairs_.get_data().values, model.densities_[1])
    assert (ax.get_xlabel(), ax.get_xscale()) == ("b", "linear")
    for feature in ("c", 2):
        with pytest.raises(ValueError, match="feature"):
            HistogramDisplay.from_estimator(model, feature)


def test_a_column_name_stays_plain_text():
    display = HistogramDisplay.from_values(pd.Series(normal, name="cost_$_per_$"))
    display.figure_.canvas.draw()
    assert display.ax_.get_xlabel() == "cost_$_per_$"
