"""The learned state transition."""
