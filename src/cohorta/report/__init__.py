"""Plots, pages and progress bars, from plain arrays and frames. Nothing here imports a model."""
