"""What outsiders send a run: decisions, messages and repairs; signing and checking them."""
