"""Our envs in the forms that other tools expect."""
