"""The program of a worker process."""

import contextlib
import os
import signal
import socket
import threading
import time

from rlframe.batch.backends import Host, failure
from rlframe.batch.channel import Channel, Notice
from rlframe.checkpoint.stop_signals import STOP_SIGNALS

PARENT_CHECK_SECONDS = 0.1


def serve(connection: int, array_file: int, pickle_file: int, parent: int) -> None:
    # A scheduler signals the whole job. The parent then needs its workers alive, to save them.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    for descriptor in (connection, array_file, pickle_file):
        os.set_inheritable(descriptor, False)
    with contextlib.suppress(AttributeError, OSError):
        # Otherwise a worker that wakes takes the parent's core, before the other workers have their requests.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    channel, host = Channel(socket.socket(fileno=connection), array_file, pickle_file), Host()
    try:
        while True:
            request, size = channel.receive()
            if size:
                try:
                    size = channel.write(host.answer(*channel.read(size)))
                except Exception as error:  # The request did not load, or the answer does not pickle.
                    size = channel.write(failure(error))
            channel.send(Notice(request, size))
    except (EOFError, ConnectionError):
        pass  # The parent is gone.


def _end_with(parent: int) -> None:
    """The socket alone is not enough: a member may be stuck, or a fork of the parent may hold the other end."""
    while os.getppid() == parent:
        time.sleep(PARENT_CHECK_SECONDS)
    os._exit(1)
