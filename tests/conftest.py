import pytest

from skmixture.datasets import make_blocks


@pytest.fixture
def blocks():
    """Counts of 300 documents of 30 words, from 3 topics on disjoint sets of 10."""
    return make_blocks()[0]
