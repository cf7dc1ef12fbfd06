"""Search quality measures for `compare_quality.py`: functions `measure_NAME(seed) -> float`, where lower is better."""
