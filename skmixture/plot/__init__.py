"""Pictures of fitted models, in scikit-learn's Display style. Needs matplotlib."""

from skmixture.plot._coin import CoinDisplay
from skmixture.plot._effects import TopicEffectsDisplay
from skmixture.plot._histogram import HistogramDisplay
from skmixture.plot._measure import MixingMeasureDisplay
from skmixture.plot._structure import StructureDisplay
from skmixture.plot._words import TopWordsDisplay

__all__ = [
    "CoinDisplay",
    "HistogramDisplay",
    "MixingMeasureDisplay",
    "StructureDisplay",
    "TopicEffectsDisplay",
    "TopWordsDisplay",
]
