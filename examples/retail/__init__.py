"""The retail shop of tau-bench (MIT, Sierra), and an agent whose writes to it run once."""
