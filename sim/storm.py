"""A world in which concurrent work takes turns at random, and networks and disks misbehave."""

from __future__ import annotations

import contextlib
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import lmdb

from arknode.adapters.transport import Reply, Request, TransportError
from arknode.devnet.chain import Block
from arknode.devnet.operator import Settings
from arknode.sim.transport import Delivery, Fault, SimTransport
from arknode.sim.violation import Violation
from arknode.sim.wallet import Process
from arknode.sim.world import World

T = TypeVar("T")

MAX_STEPS = 40_000
"""Some twenty times what a run takes."""
_FIRST_BACKLOG, _LATER_BACKLOG, _LONG_CHAIN = 144, 54, 400
"""A run skips months, and each block costs the kernel time for every one before it. A later jump
still outlasts the longest wait that the node counts in blocks, that of a key's rotation."""
_REQUEST_FAULTS = (Fault.LOSE, Fault.LOSE_REPLY, Fault.LOSE_REPLY, Fault.REPEAT)
_LATENESS = (0.1, 1, 3, 20, 90)
_FRAME_FAULTS = (Fault.LOSE, Fault.REPEAT, Fault.DELAY, Fault.DELAY, Fault.REORDER, Fault.CUT)
_PAGE = b"<!doctype html><html><body><h1>Please try again later</h1></body></html>"
_ODD_ANSWERS = (
    Reply(502, _PAGE),
    Reply(503, _PAGE),
    Reply(500, b"Internal Server Error"),
    Reply(200, _PAGE),
    Reply(200, b'{"confirmed":tr'),
)


@dataclass(slots=True)
class Weather:
    """What befalls one wallet's connections and disk."""

    rng: random.Random
    injected: Counter[str]
    world: StormyWorld
    noise: float = 0.0
    """The chance that a request or frame is spoilt."""
    flakiness: float = 0.0
    """The chance that the explorer gives a useless answer."""
    failing_commits: int = 0
    disk_full: bool = False
    watch: Callable[[Request], None] = field(default=lambda request: None)

    def attach(self, process: Process) -> None:
        process.intercept = self.intercept
        commit = process.store._commit

        def commit_or_fail(txn: Any) -> None:
            if self.disk_full or self.failing_commits:
                self.failing_commits = max(0, self.failing_commits - 1)
                self.injected["commit_refused"] += 1
                raise lmdb.DiskError("no space left on the simulated device")
            commit(txn)

        process.store._commit = commit_or_fail  # type: ignore[method-assign]

    def clear(self) -> None:
        self.noise, self.flakiness, self.failing_commits, self.disk_full = 0.0, 0.0, 0, False

    def intercept(self, subject: Request | Delivery) -> Fault | Reply | None:
        is_request = isinstance(subject, Request)
        if isinstance(subject, Request):
            self.watch(subject)  # Even a request that is lost has left the node.
            if self.flakiness and _is_for_explorer(subject) and self.rng.random() < self.flakiness:
                self.injected["odd_explorer_answer"] += 1
                return self.rng.choice(_ODD_ANSWERS)
        if not self.noise or self.rng.random() >= self.noise:
            return None
        fault = self.rng.choice(_REQUEST_FAULTS if is_request else _FRAME_FAULTS)
        name = fault.name.lower()
        if isinstance(subject, Request) and subject.body and self.rng.random() < 0.5:
            name = "late" if fault is Fault.LOSE else "repeat_late"
            self.world.later(self.rng.choice(_LATENESS), partial(self._arrive, subject))
        self.injected[f"{'request' if is_request else 'event'}_{name}"] += 1
        return fault

    def _arrive(self, request: Request) -> None:
        """Whatever has become of its sender. Nobody reads the reply."""
        prefix = "/esplora" if _is_for_explorer(request) else ""
        with contextlib.suppress(TransportError):
            SimTransport(self.world.devnet, prefix).request(request)


def _is_for_explorer(request: Request) -> bool:
    path = request.path
    return path.startswith(("/v1/fees/", "/v1/txs/")) or not path.startswith(("/v1/", "/ext/"))


class StormyWorld(World):
    def __init__(
        self, directory: Path, seed: int, settings: Settings, auto_mine: bool, like: str | None
    ) -> None:
        super().__init__(directory, seed, settings, auto_mine, like=like)
        self.chain.max_backlog = _FIRST_BACKLOG
        self.chain.on_block(self._shorten_backlog)
        self._order = random.Random(f"order {seed}")
        self._appointments: list[tuple[float, Callable[[], object]]] = []
        self._steps = 0

    def _shorten_backlog(self, block: Block) -> None:
        if block.height >= _LONG_CHAIN:
            self.shorten_jumps()

    def shorten_jumps(self) -> None:
        self.chain.max_backlog = _LATER_BACKLOG

    def at_once(self, work: Callable[..., T], *args: object) -> T:
        """With the devnet standing still, which takes a lock only in a soak's world."""
        return work(*args)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        self._appointments.append((self.now + seconds, action))
        self._appointments.sort(key=lambda appointment: appointment[0])

    def keep_appointments(self, until: float) -> None:
        while self._appointments and self._appointments[0][0] <= until:
            self._appointments.pop(0)[1]()

    def next_deadline(self) -> float | None:
        times = [super().next_deadline(), *(at for at, _ in self._appointments[:1])]
        return min((at for at in times if at is not None), default=None)

    def step(self) -> bool:
        """One piece of whatever is ready. Effects finish in any order, as they do on threads."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Violation("liveness", f"the run is still busy after {MAX_STEPS} steps")
        self.keep_appointments(self.now)
        gears: list[Callable[[], bool]] = [self.tick]
        for process in self.processes:
            if len(process.effects) > 1:
                process.effects.rotate(self._order.randrange(len(process.effects)))
            gears += (process.work, process.listen)
        commits = [process.commit for process in self.processes]
        # Mostly the disk is the slowest part, so that results gather and share a commit.
        groups = (gears, commits) if self._order.random() < 0.85 else ([*gears, *commits],)
        for group in groups:
            first = self._order.randrange(len(group) or 1)
            for gear in group[first:] + group[:first]:
                if gear():
                    return True
        return False
