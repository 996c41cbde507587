"""Drills: run an app once cleanly, then again with one fault at a time, and judge each rerun."""
