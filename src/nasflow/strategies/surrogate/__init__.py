"""The `surrogate` strategy: Bayesian optimisation with a Gaussian process."""
