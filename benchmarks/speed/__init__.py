"""Stateward beside its peers, in one run. docs/benchmarks.md gives each method."""
