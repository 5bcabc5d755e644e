"""The built-in trainer, its tasks and its progress table."""
