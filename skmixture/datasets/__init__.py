"""Counts with a known mixing measure, and real text that needs no download."""

from skmixture.datasets._docstrings import load_docstrings
from skmixture.datasets._synthetic import (
    make_blocks,
    make_coins,
    make_documents,
    make_mixture,
    make_spikes,
    make_topics,
)

__all__ = [
    "load_docstrings",
    "make_blocks",
    "make_coins",
    "make_documents",
    "make_mixture",
    "make_spikes",
    "make_topics",
]
