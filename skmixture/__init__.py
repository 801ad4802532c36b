"""Learn arbitrary mixtures of discrete distributions from counts."""

from skmixture._basis import L1SphericalBasis
from skmixture._coin import CoinMixtureEstimator
from skmixture._histogram import VariableWidthHistogram, histogram
from skmixture._inspect import top_documents, top_words
from skmixture._kspike import KSpikeMixtureEstimator
from skmixture._measure import MixingMeasure
from skmixture._snapshot import SnapshotMixtureEstimator

__all__ = [
    "SnapshotMixtureEstimator",
    "top_documents",
    "top_words",
    "CoinMixtureEstimator",
    "KSpikeMixtureEstimator",
    "L1SphericalBasis",
    "MixingMeasure",
    "VariableWidthHistogram",
    "histogram",
]
__version__ = "0.1.0"
