import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skmixture import KSpikeMixtureEstimator, MixingMeasure, SnapshotMixtureEstimator
from skmixture.datasets import make_blocks, make_documents
from skmixture.plot import MixingMeasureDisplay


@pytest.mark.parametrize(
    "Estimator", [SnapshotMixtureEstimator, KSpikeMixtureEstimator]
)
@pytest.mark.parametrize("k", [1, 2, 3, 12])
def test_only_topics_in_use_are_drawn_and_words_stay_text(Estimator, k):
    frame = pd.DataFrame(make_blocks(600, k)[0].toarray()).add_prefix(r"$\bad{$")
    model = Estimator(k + 2, prune=True).fit(frame)
    display = MixingMeasureDisplay.from_estimator(model)
    display.figure_.canvas.draw()
    plt.close(display.figure_)
    assert len(display.corners) == k
    assert_allclose(display.weights @ display.proportions, 1 / k, atol=0.06)


def test_topics_that_go_together_are_neighbouring_rows():
    rng, topics = np.random.default_rng(0), make_blocks(1, 6)[1].atoms
    kinds = np.tile(np.eye(3), 2) * 3 + 0.01  # topic j goes with j + 3
    proportions = np.vstack([rng.dirichlet(kind, 300) for kind in kinds])
    X = make_documents(MixingMeasure(proportions, components=topics), 2000, 40)
    display = MixingMeasureDisplay.from_estimator(SnapshotMixtureEstimator(6).fit(X))
    rows = [
        int(t.get_text().split(", ")[-1]) // 10 for t in display.ax_.get_yticklabels()
    ]
    plt.close(display.figure_)
    assert (np.abs(np.diff(rows)[::2]) == 3).all()
