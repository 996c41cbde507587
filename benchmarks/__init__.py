"""Measurements of Stateward. Each is run by hand, as `python -m benchmarks.NAME`."""
