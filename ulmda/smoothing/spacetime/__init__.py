"""The ULM with a kernel over time and space, learned from the block that it smooths."""
