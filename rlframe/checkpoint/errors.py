"""What can go wrong with a checkpoint."""


class CheckpointError(Exception):
    """A checkpoint cannot be read or written. The message names the file and the cause."""


class Damaged(CheckpointError):
    """The bytes are not those that were written, so an earlier checkpoint may serve instead."""


class WriteFailed(CheckpointError, OSError):
    """The disk is full or read-only. `errno` is that of the system's own error."""


class WriteForbidden(WriteFailed, PermissionError):
    """This user may not write to the folder."""


class ChunkRebuilt(UserWarning):
    """A chunk was damaged or missing, and parity has given its exact bytes back."""
