"""Gaussian process regression: one exact posterior, and the models that supply it with kernels and priors."""
