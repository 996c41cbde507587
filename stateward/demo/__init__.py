"""The parts of `stateward demo`: a refund agent, a small bank, and a worker to kill."""
