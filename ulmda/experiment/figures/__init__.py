"""Figures of experiments, analyses and forecasts."""
