"""Case files: a run's recording, replayed offline against new code or another model."""
