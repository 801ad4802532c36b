"""Mechanisms that more than one estimator uses."""
