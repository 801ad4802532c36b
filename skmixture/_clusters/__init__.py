"""Mixtures of k spikes: one word distribution for each document."""
