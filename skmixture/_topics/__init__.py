"""The topic model: start, leave-one-out refinement, and deconvolution."""
