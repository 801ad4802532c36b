"""The topic model: topics, and the mixture of Dirichlets that mixes them."""
