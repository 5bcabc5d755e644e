"""Groups of members in worker processes on this machine."""

import os
import select
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

from rlframe.batch.backends import Arguments, Backend, Maker, results
from rlframe.batch.channel import Channel, Notice, shared_file
from rlframe.batch.registrations import Registrations
from rlframe.checkpoint import stop_signals

LIVENESS_MILLISECONDS = 100
EXIT_SECONDS = 2.0


class Worker:
    """A fresh interpreter. A fork would hang after rendering, and `multiprocessing` would run the script again."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours, shared_file(), shared_file())
        self.asked = self.answered = 0  # The numbers of the latest request, and of the latest answer received.
        descriptors = theirs.fileno(), self.channel.array_file, self.channel.pickle_file
        program = (  # To collect garbage among the imports would nearly double the time to start and end a worker.
            f"import gc, sys; sys.path[:] = {[os.path.abspath(folder) for folder in sys.path]!r}; "
            "gc.disable(); __import__('rlframe.batch.worker'); gc.freeze(); gc.enable(); "
            f"sys.modules['rlframe.batch.worker'].serve(*{descriptors}, {os.getpid()})"
        )
        # The child inherits the mask, so that it is deaf to these signals from its first instruction.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals.in_use())
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program], pass_fds=descriptors, stdin=subprocess.DEVNULL
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    @property
    def owes_answer(self) -> bool:
        return self.answered != self.asked


class ProcessBackend(Backend):
    def __init__(self) -> None:
        self._workers: list[Worker] = []
        self._fault = "This batch was closed, and its workers with it."
        self._end = weakref.finalize(self, _end_workers, self._workers, os.getpid())
        self._owner = os.getpid()
        self._registrations = Registrations()
        self._snapshots: list[bytes] = []  # The groups as they were just before `close`.

    def start(self, bounds: list[int], makers: Sequence[Maker]) -> None:
        self.bounds = bounds
        try:
            self._workers.extend(Worker() for _ in makers)
            self.run("start", [(make, 1) for make in makers])
        except BaseException:
            self.release()
            raise

    def check_usable(self) -> None:
        if not self._end.alive:
            raise RuntimeError(self._fault)
        if self._owner != os.getpid():
            raise RuntimeError("A forked process cannot use its parent's workers: pickle the batch instead.")

    def run(self, method: str, arguments: Arguments) -> list[Any]:
        self.check_usable()
        if interrupted := [worker for worker in self._workers if worker.owes_answer]:
            # Their last request may not have been sent, or its answer been lost. An echo shows that they are idle.
            for worker in interrupted:
                self._ask(worker, 0)
            self._collect(interrupted)
        if news := self._registrations.news():
            self.run_on_all("adopt", news)
        asked = [(worker, args) for worker, args in zip(self._workers, arguments, strict=True) if args is not None]
        for worker, args in asked:
            self._ask(worker, worker.channel.write((method, args)))
        sizes = self._collect([worker for worker, _ in asked])
        return results([worker.channel.read(sizes[worker]) for worker, _ in asked])

    def _ask(self, worker: Worker, size: int) -> None:
        worker.asked += 1
        try:
            worker.channel.send(Notice(worker.asked, size))
        except ConnectionError:
            self._lost(worker)

    def _collect(self, workers: list[Worker]) -> dict[Worker, int]:
        """Wait until each has answered its latest request, and return the answers' sizes."""
        waiting = {worker.channel.connection.fileno(): worker for worker in workers}
        poller = select.poll()
        for descriptor in waiting:
            poller.register(descriptor, select.POLLIN)
        sizes = {}
        while waiting:
            ready = poller.poll(LIVENESS_MILLISECONDS)
            for descriptor, _ in ready:
                worker = waiting[descriptor]
                try:
                    worker.answered, sizes[worker] = worker.channel.receive()
                except (EOFError, ConnectionError):
                    self._lost(worker)
                if not worker.owes_answer:
                    poller.unregister(descriptor)
                    del waiting[descriptor]
            for worker in () if ready else self._workers:  # A child of a dead worker may keep its socket open.
                if worker.process.poll() is not None:
                    self._lost(worker)
        return sizes

    def _lost(self, worker: Worker) -> NoReturn:
        position = self._workers.index(worker)
        for other in self._workers:
            other.process.kill()
        self.release()
        self._fault = (
            f"The worker process of members {self.bounds[position]} to {self.bounds[position + 1] - 1} died "
            f"(exit code {worker.process.returncode}), and their state with it. Resume from a checkpoint."
        )
        raise RuntimeError(self._fault) from None

    def snapshots(self) -> list[bytes]:
        return self._snapshots or super().snapshots()

    def close(self) -> None:
        try:
            if self._end.alive and not any(w.owes_answer or w.process.poll() is not None for w in self._workers):
                try:
                    self._snapshots = self.snapshots()
                except Exception as error:  # A batch that cannot be saved must still close.
                    self._fault = f"This batch was closed, and its members could not be kept: {error}"
                self.run_on_all("close")
        finally:
            self.release()

    def release(self) -> None:
        self._end()


def _end_workers(workers: list[Worker], owner: int) -> None:
    if os.getpid() != owner:
        return
    for worker in workers:
        worker.channel.close()
    for worker in workers:
        try:
            worker.process.wait(0 if worker.owes_answer else EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            worker.process.kill()
            worker.process.wait()
