"""The safety filter: the least change to the optimal controls that keeps distances and limits."""
