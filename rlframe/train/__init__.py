"""The built-in trainers, their settings, and saved runs."""
