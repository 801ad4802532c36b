"""Learn arbitrary mixtures of discrete distributions from counts."""

from skmixture._basis.estimator import L1SphericalBasis
from skmixture._clusters.estimator import KSpikeMixtureEstimator
from skmixture._histogram.estimator import VariableWidthHistogram, histogram
from skmixture._inspect.effects import topic_effects
from skmixture._inspect.likeness import component_linkage, match_topics
from skmixture._inspect.stability import topic_stability
from skmixture._inspect.table import topic_table
from skmixture._inspect.words import top_documents, top_words
from skmixture._mixing.measure import MixingMeasure
from skmixture._rates.estimator import CoinMixtureEstimator
from skmixture._topics.estimator import SnapshotMixtureEstimator

__all__ = [
    "SnapshotMixtureEstimator",
    "top_documents",
    "top_words",
    "topic_table",
    "topic_effects",
    "topic_stability",
    "match_topics",
    "component_linkage",
    "CoinMixtureEstimator",
    "KSpikeMixtureEstimator",
    "L1SphericalBasis",
    "MixingMeasure",
    "VariableWidthHistogram",
    "histogram",
]
__version__ = "0.2.0"


def _blank(name: str) -> object:
    """Make an empty instance of a public class; pickles call this, so it stays here."""
    return object.__new__(globals()[name])
