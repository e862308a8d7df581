"""CF reading and writing."""
