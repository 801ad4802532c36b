import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skmixture import CoinMixtureEstimator
from skmixture.plot._coin import CoinDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit(biases, total):
    heads = np.random.default_rng(0).binomial(total, biases)
    X = np.column_stack([heads, np.full(len(heads), total)])
    return CoinMixtureEstimator(input="trials").fit(X), X


def test_coins_are_drawn_where_the_estimator_puts_them():
    model, _ = fit(np.linspace(0.1, 0.6, 300), 40)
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
