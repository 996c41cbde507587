"""The same agent on each engine. Each module is imported only by its own worker process."""
