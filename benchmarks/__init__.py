"""Benchmarks: run `pytest benchmarks` for a table of ratios."""
