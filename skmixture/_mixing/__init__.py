"""Distributions over distributions: the measure, and priors over proportions."""
