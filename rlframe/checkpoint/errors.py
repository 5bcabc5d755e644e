"""What can go wrong with a checkpoint."""


class CheckpointError(Exception):
    """A checkpoint cannot be read or written. The message names the file and the cause."""


class Damaged(CheckpointError):
    """The bytes are not those that were written, so an earlier checkpoint may serve instead."""
