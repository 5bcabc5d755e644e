"""The `logging` module's handlers and loggers."""

import logging
import logging.handlers
import os
import weakref
from typing import Any

from rlframe.core.checks import warn
from rlframe.serializable import relocation
from rlframe.serializable.search import UNSAVABLE, Purpose, Search
from rlframe.serializable.table import Reduction, blank_object, saves

_from_copies: weakref.WeakSet[logging.Handler] = weakref.WeakSet()  # They have replaced those of an original folder.


@saves("logging.Handler")
def _reduce_handler(handler: logging.Handler) -> Reduction | None:
    if type(handler).__getstate__ is not object.__getstate__:
        return None
    attributes = {name: value for name, value in vars(handler).items() if name != "lock"}
    return blank_object, (type(handler),), attributes, None, None, fill_handler


def fill_handler(handler: logging.Handler, attributes: dict[str, object]) -> None:
    """Fill in a saved handler. The base constructor gives it a lock, and has it flushed when the program ends."""
    logging.Handler.__init__(handler)
    vars(handler).update(attributes)
    if isinstance(handler, logging.handlers.WatchedFileHandler) and handler.stream and not handler.stream.closed:
        status = os.fstat(handler.stream.fileno())  # It would take a copied file for a rotated one, and empty it.
        handler.dev, handler.ino = status.st_dev, status.st_ino


@saves("logging.Logger", everywhere=False)
def _reduce_logger(logger: logging.Logger) -> Reduction | None:
    """A logger pickles as its name. The handlers that a constructor gave it would be gone in a new process."""
    if logger is logging.getLogger() or logging.getLogger(logger.name) is not logger:
        return None
    setup = {"level": logger.level, "propagate": logger.propagate, "handlers": list(filter(_is_plain, logger.handlers))}
    setup["parent"] = logger.parent  # Its records reach that one's handlers too, which are set up in the same way.
    return logging.getLogger, (logger.name,), setup, None, None, set_up_logger


def _is_plain(handler: logging.Handler) -> bool:
    """Whether it is one of the standard library's that write to a file or the console, and so is sure to be saved."""
    is_standard = isinstance(handler, logging.StreamHandler) and type(handler).__module__.startswith("logging")
    return is_standard and not Search(Purpose.SAVING).flags(handler) & UNSAVABLE


def set_up_logger(logger: logging.Logger, setup: dict[str, Any]) -> None:
    """Give a logger its saved level and handlers, unless this program has set it up itself."""
    if not logger.handlers and logger.level == logging.NOTSET:
        logger.setLevel(setup["level"])
        logger.propagate = setup["propagate"]
    if not logger.handlers:
        for handler in setup["handlers"]:
            logger.addHandler(handler)
    elif relocation.current.get():
        _replace_file_handlers(logger, setup["handlers"])


def _replace_file_handlers(logger: logging.Logger, saved: list[logging.Handler]) -> None:
    """A process has one logger of a name, which may still write in the folder that the loaded one is a copy of."""
    for new in saved:
        for old in list(logger.handlers):
            if not (isinstance(old, logging.FileHandler) and isinstance(new, logging.FileHandler)):
                continue
            path = relocation.followed(new.baseFilename)
            is_same_log = relocation.followed(old.baseFilename) == path or (
                old in _from_copies and os.path.basename(old.baseFilename) == os.path.basename(path)
            )
            if is_same_log and old.baseFilename != path:
                warn(f"The logger {logger.name!r} now writes to {path}, and no longer to {old.baseFilename}.")
                logger.removeHandler(old)
                logger.addHandler(new)
                _from_copies.add(new)
