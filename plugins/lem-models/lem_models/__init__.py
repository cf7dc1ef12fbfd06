"""Surrogate models and numerical routines for LEM plugins. Import the submodules; some of them load SciPy."""
