"""Extrapolation and lagged regression."""
