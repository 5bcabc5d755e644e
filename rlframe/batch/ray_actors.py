"""Groups of members on Ray actors. A lost actor's work is redone from its last saved state."""

import contextlib
import functools
import math
import os
import pickle
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from rlframe.batch.backends import Arguments, Backend, Host, Maker, failure, results
from rlframe.batch.members import Members
from rlframe.batch.registrations import Registrations
from rlframe.checkpoint.packing import Packed
from rlframe.checkpoint.pickling import dumps
from rlframe.checkpoint.stop_signals import sigterm_kept
from rlframe.core.extras import require

REQUESTS_PER_SNAPSHOT = 200
MAX_LOSSES_PER_REQUEST = 5
CLOSE_SECONDS = 10
SNAPSHOT_SECONDS = 60
READ_ONLY = ("snapshot", "get_env", "draw", "check_reset", "check_attr", "latest_infos", "why_incompatible", "members")


def connect() -> Any:
    """Ray, joined to the cluster of this process, of RAY_ADDRESS, or of `ray start` on this machine."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", "ray")
    if ray.is_initialized():
        return ray
    with sigterm_kept():  # Ray's own handler would exit without a last save.
        try:
            ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", logging_level="WARNING")
        except ConnectionError:
            if os.environ.get("RAY_ADDRESS"):
                raise
            warnings.warn("No Ray cluster was found, so one is started on this machine alone.", stacklevel=2)
            ray.init(address="local", include_dashboard=False, logging_level="WARNING")
    return ray


def nodes_by_core() -> list[str]:
    """The id of each living node, once for each of its cores, with the nodes taking turns."""
    nodes = sorted((node["NodeID"], node["Resources"].get("CPU", 0)) for node in connect().nodes() if node["Alive"])
    turns = sorted((core, node) for node, cores in nodes for core in range(math.ceil(cores)))
    return [node for _, node in turns] or [nodes[0][0]]


def cluster_cores() -> int:
    return len(nodes_by_core())


class ActorHost:
    """Messages travel as our own pickles: Ray's would come back read-only, and would overwrite a script's classes."""

    def __init__(self, import_path: list[str]) -> None:
        sys.path += [folder for folder in import_path if folder not in sys.path]
        self.host = Host()

    def answer(self, history: list[bytes], request: bytes, wants_snapshot: bool) -> tuple[bytes, bytes | None]:
        """Repeat the requests in `history`, and answer `request`."""
        try:
            for earlier in history:
                self.host.answer(*pickle.loads(earlier))
            answer = self.host.answer(*pickle.loads(request))
            return dumps(answer), self.host.snapshot() if wants_snapshot and answer[0] != "error" else None
        except Exception as error:
            return dumps(failure(error)), None


def _unpack(snapshot: bytes) -> Members:
    return Packed(snapshot).load()


class Shard:
    """One actor, and all that it takes to replace it: a snapshot of its group, and the requests since."""

    def __init__(self, ray: Any, turn: int, threads: int) -> None:
        self.ray = ray
        self.turn = turn
        self.threads = threads
        self.snapshot: bytes | None = None
        self.journal: list[bytes] = []
        self.actor: Any = None
        self.registrations = Registrations()

    def ask(self, request: bytes, wants_snapshot: bool) -> Any:
        history = []
        if self.actor is None:
            # It reserves no CPU, so that the nodes that remain can always take over those of a lost one.
            # Ray does not spread such actors by itself.
            nodes, strategies = nodes_by_core(), require("ray.util.scheduling_strategies", "ray")
            place = strategies.NodeAffinitySchedulingStrategy(nodes[self.turn % len(nodes)], soft=True)
            self.turn += 1  # A replacement goes elsewhere: a node counts as alive for a while after its death.
            actor_class = self.ray.remote(num_cpus=0, scheduling_strategy=place)(ActorHost)
            self.actor = actor_class.remote([os.path.abspath(folder) for folder in sys.path])
            if self.snapshot is not None:
                history = [dumps(("start", (functools.partial(_unpack, self.snapshot), self.threads)))]
            history += self.journal
            self.registrations = Registrations()
        if news := self.registrations.news():
            history.insert(0, dumps(("adopt", (news,))))
        return self.actor.answer.remote(history, request, wants_snapshot or len(self.journal) >= REQUESTS_PER_SNAPSHOT)

    def drop_actor(self) -> None:
        if self.actor is not None and self.ray.is_initialized():
            with contextlib.suppress(Exception):  # It may be dead, or belong to a cluster that was shut down.
                self.ray.kill(self.actor)
        self.actor = None


class RayBackend(Backend):
    def start(self, bounds: list[int], makers: Sequence[Maker]) -> None:
        self.bounds = bounds
        threads = max(1, cluster_cores() // len(makers))
        self._shards = [Shard(connect(), turn, threads) for turn in range(len(makers))]
        self.run("start", [(make, threads) for make in makers])

    def run(self, method: str, arguments: Arguments) -> list[Any]:
        pairs = zip(self._shards, arguments, strict=True)
        requests = {shard: dumps((method, args)) for shard, args in pairs if args is not None}
        try:
            replies = self._exchange(requests, wants_snapshot=method in ("start", "rollout"))
        except BaseException:
            for shard in requests:  # Some have done the work and some have not. All go back to before it.
                shard.drop_actor()
            raise
        for shard, (_, snapshot) in replies.items():
            if snapshot is not None:
                shard.snapshot, shard.journal = snapshot, []
            elif method not in READ_ONLY:
                shard.journal.append(requests[shard])
        return results([pickle.loads(replies[shard][0]) for shard in requests])

    def _exchange(self, requests: dict[Shard, bytes], wants_snapshot: bool) -> dict[Shard, tuple[bytes, bytes | None]]:
        ray = self._shards[0].ray
        errors = ray.exceptions
        pending = {shard.ask(request, wants_snapshot): shard for shard, request in requests.items()}
        losses, replies = dict.fromkeys(requests, 0), {}
        while pending:
            [ready], _ = ray.wait(list(pending))
            shard = pending.pop(ready)
            try:
                replies[shard] = ray.get(ready)
            except (
                errors.RayActorError,
                errors.ObjectLostError,
                errors.NodeDiedError,
                errors.OutOfMemoryError,
            ) as error:
                losses[shard] += 1
                if losses[shard] > MAX_LOSSES_PER_REQUEST:
                    raise RuntimeError(f"A Ray actor was lost {losses[shard]} times in a row: {error}") from error
                shard.drop_actor()
                pending[shard.ask(requests[shard], wants_snapshot)] = shard
        return replies

    def snapshots(self) -> list[bytes]:
        if any(shard.journal for shard in self._shards):
            return super().snapshots()
        # After a rollout this needs no actor, so a job can still save while its cluster is being taken down.
        return [shard.snapshot or b"" for shard in self._shards]

    def close(self) -> None:
        ray = self._shards[0].ray
        living = [shard for shard in self._shards if shard.actor is not None and ray.is_initialized()]
        if not living:
            return self.release()
        try:
            with contextlib.suppress(Exception):  # The cluster may be gone already.
                # With fresh snapshots, saving the closed batch needs no cluster.
                behind = [shard for shard in living if shard.journal]
                asked = [shard.ask(dumps(("snapshot", ())), False) for shard in behind]
                for shard, (answer, _) in zip(behind, ray.get(asked, timeout=SNAPSHOT_SECONDS), strict=True):
                    [shard.snapshot], shard.journal = results([pickle.loads(answer)]), []
            with contextlib.suppress(Exception):
                ray.get([shard.ask(dumps(("close", ())), False) for shard in living], timeout=CLOSE_SECONDS)
        finally:
            self.release()

    def release(self) -> None:
        for shard in self._shards:
            shard.drop_actor()
