"""How far a machined part is from its nominal shape: chapter 4 of the dissertation."""
