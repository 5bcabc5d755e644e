"""The `logging` module's handlers and loggers."""

import logging
from typing import Any

from rlframe.serializable.search import UNSAVABLE, Purpose, Search
from rlframe.serializable.table import Reduction, blank_object, saves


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


@saves("logging.Logger", everywhere=False)
def _reduce_logger(logger: logging.Logger) -> Reduction | None:
    """A logger pickles as its name. The handlers that a constructor gave it would be gone in a new process."""
    if logger is logging.getLogger() or logging.getLogger(logger.name) is not logger:
        return None
    setup = {"level": logger.level, "propagate": logger.propagate, "handlers": list(filter(_is_plain, logger.handlers))}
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
