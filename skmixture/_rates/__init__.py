"""The mathematics of mixtures of coins, as functions on arrays."""
