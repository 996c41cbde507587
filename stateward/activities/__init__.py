"""All I/O on a run's behalf: handlers, model calls, tool calls and the effect protocol."""
