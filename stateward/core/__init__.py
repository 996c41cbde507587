"""Declarations, transition tables, approval rules and records: no I/O, no Temporal."""
