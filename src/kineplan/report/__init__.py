"""Figures and pages, drawn from result objects. Nothing here computes a new result."""
