"""The Unconstrained Learning Machine: kernels, solvers, thinning, estimators."""
