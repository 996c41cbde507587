"""Seeded runs under every fault at once, audited from the outside service's own log."""
