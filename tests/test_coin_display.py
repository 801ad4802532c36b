import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skmixture import CoinMixtureEstimator
from skmixture.plot import CoinDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit(biases, total):
    heads = np.random.default_rng(0).binomial(total, biases)
    X = np.column_stack([heads, np.full(len(heads), total)])
    return CoinMixtureEstimator(input="trials").fit(X), X


def test_coins_are_drawn_where_the_estimator_puts_them():
    model, _ = fit(np.random.default_rng(1).beta(4, 8, 300), 40)
    coins = [[30, 100], [1, 2], [0, 0]]
    display = CoinDisplay.from_estimator(model, coins, level=0.8)
    shrunken, observed = display.ax_[1].lines
    assert_allclose(shrunken.get_xdata(), model.predict(coins)[::-1])
    assert_allclose(observed.get_xdata(), [np.nan, 0.5, 0.3])
    bars = np.array(display.ax_[1].collections[1].get_segments())[:, :, 0]
    assert_allclose(bars, model.credible_interval(coins, 0.8)[::-1])
    assert display.spike_ax_ is None


def test_spikes_are_drawn_on_the_given_axes():
    model, X = fit(np.repeat([0.2, 0.7], 500), 200)
    _, ax = plt.subplots()
    assert CoinDisplay.from_estimator(model, ax=ax).spike_ax_ is ax
    assert_allclose(ax.lines[0].get_xydata(), [[0.2, 0.5], [0.7, 0.5]], atol=0.01)
    with pytest.raises(ValueError, match="2 axes"):
        CoinDisplay.from_estimator(model, X, ax=ax)


def test_rates_over_decades_get_a_logarithmic_axis():
    display = CoinDisplay.from_estimator(*fit(np.geomspace(1e-6, 1e-2, 500), 10**8))
    assert display.ax_[0].get_xscale() == "log"
    assert len(display.coins) == 25


def test_the_band_holds_the_estimate_and_narrows_with_more_coins():
    widths = []
    for n_coins in 50, 5000:
        model, _ = fit(np.random.default_rng(1).beta(4, 8, n_coins), 40)
        lower, upper = model.prior_band([0, 0.3, 1]).T
        assert lower[0] < model.weights_[model.biases_ < 0.3].sum() < upper[0]
        widths.append(upper[0] - lower[0])
    assert 5 < widths[0] / widths[1] < 20
    band = CoinDisplay.from_estimator(model).ax_[0].collections[0]
    assert band.get_label() == "95% band"


def test_rows_keep_their_names_as_plain_text():
    X = pd.DataFrame(
        {"events": [30, 4, 90], "years": [9.5, 2, 20], "site": list("aab")},
        index=["cost_$_per_$", "b", "c"],
    )
    display = CoinDisplay.from_estimator(
        CoinMixtureEstimator(input="exposure").fit(X), X
    )
    display.figure_.canvas.draw()
    labels = [label.get_text() for label in display.ax_[1].get_yticklabels()]
    assert labels == ["b (2)", "cost_$_per_$ (9.5)", "c (20)"]
    assert_allclose(display.coins[:, 1], [2, 30 / 9.5, 4.5])
