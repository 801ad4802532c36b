"""Learn arbitrary mixtures of discrete distributions from counts."""

__version__ = "0.1.0"
