"""Ensemble Kalman filters on plain arrays. An ensemble is float64, shaped (members, size)."""
