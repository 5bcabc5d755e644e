"""The tasks that come with rlframe, and the one registry of their names."""
