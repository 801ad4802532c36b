"""Likelihood refinement of what the moment methods find."""
