"""Model files, models and their state, for one simulation or many. This package knows nothing of rewards."""
