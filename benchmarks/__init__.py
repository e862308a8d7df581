"""Timings beside peers, as ratios."""
