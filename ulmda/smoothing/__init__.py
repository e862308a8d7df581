"""Pointwise and space-time smoothers and their tuning."""
