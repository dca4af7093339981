"""Runs of a model: the exact and the leaping kernels, and the results that they fill. It imports `models`."""
