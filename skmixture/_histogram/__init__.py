"""Choosing the bins of a histogram."""
