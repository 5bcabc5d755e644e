"""Small tools that know nothing of the rest: checks, nested values, random streams, limits and optional imports."""
