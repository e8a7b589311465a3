"""Synthetic cohorts with a known answer, for demos, tests and benchmarks."""
