"""Gymnasium's eleven MuJoCo tasks, version 5, as batched hooks that you can subclass."""

from rlframe.tasks.v5 import *  # noqa: F403
from rlframe.tasks.v5 import __all__ as __all__
