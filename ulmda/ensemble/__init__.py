"""Ensemble Kalman analyses, localisation, the cycle and the smoother."""
