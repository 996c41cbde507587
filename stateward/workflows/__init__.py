"""Temporal workflow definitions. They are deterministic, and hold none of the user's code."""
