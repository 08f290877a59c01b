"""Time distributions, the one censored likelihood, and column likelihoods (JAX)."""
