"""Applies a method to a field: fit, transform, tile on dask, restore."""
