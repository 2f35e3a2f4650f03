"""A devnet server on real time, as the simulator's plays and faults expect a world to be."""

from __future__ import annotations

import contextlib
import math
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from arknode.devnet.operator import Settings
from arknode.devnet.server import Server, serve_in_background
from arknode.sim.soak.child import RealNode
from arknode.storage.reading import Overtaken

T = TypeVar("T")

HASTE = 10
"""Faults pass this many times sooner than in the simulator, where waiting costs nothing."""
LONGEST_FAULT = 12


class _Appointment(NamedTuple):
    """It is due by whichever clock gets there first."""

    by_devnet: float
    by_host: float
    action: Callable[[], object]


class _Locked:
    """A part of the devnet, whose methods run under the server's lock."""

    def __init__(self, server: Server, part: object) -> None:
        vars(self).update(_server=server, _part=part)

    def __getattr__(self, name: str) -> Any:
        if not callable(value := getattr(self._part, name)):
            return value
        return lambda *args, **named: self._server.call(lambda _: value(*args, **named))

    def __setattr__(self, name: str, value: object) -> None:
        self._server.call(lambda _: setattr(self._part, name, value))


class LiveWorld(contextlib.ExitStack):
    def __init__(
        self, directory: Path, seed: int, settings: Settings, auto_mine: bool, like: str | None
    ) -> None:
        super().__init__()
        self.directory = directory
        rng = random.Random(f"devnet {seed}")
        serving = serve_in_background(settings=settings, rng=rng, auto_mine=auto_mine, like=like)
        self.server = server = self.enter_context(serving)
        devnet = server.call(lambda devnet: devnet)
        self.devnet: Any = _Locked(server, devnet)
        self.chain: Any = _Locked(server, devnet.chain)
        self.operator: Any = _Locked(server, devnet.operator)
        self.solver: Any = _Locked(server, self.at_once(lambda: devnet.solver))
        self.lightning: Any = _Locked(server, devnet.lightning)
        self.clock: Any = _Locked(server, devnet.clock)
        self.nodes: list[RealNode] = []
        self.is_stormy = False
        """Then time waits for no node, and no fault lasts long."""
        self.mishap: Callable[[], object] = lambda: None
        """Called each time that the nodes are about to be given a while to run."""
        self._now = devnet.clock.now
        self._appointments: list[_Appointment] = []

    @property
    def now(self) -> float:
        return self._now()

    def at_once(self, work: Callable[..., T], *args: object) -> T:
        """Under the devnet's lock, so it may read a node's store but not wait for the node."""
        while True:
            with contextlib.suppress(Overtaken):
                return self.server.call(lambda _: work(*args))

    def settle(self) -> None:
        for node in () if self.is_stormy else self.nodes:
            node.await_rest()

    def advance(self, seconds: float) -> None:
        self.devnet.advance(seconds)
        self._catch_up()

    def run(self, seconds: float) -> None:
        """The nodes take as long as they need. What is then left of the time is skipped."""
        end = self.now + seconds
        self.mishap()
        self._catch_up()
        self.clock.advance(max(0, end - self.now))

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        wait = min(seconds / HASTE, LONGEST_FAULT if self.is_stormy else math.inf)
        appointment = _Appointment(self.now + seconds, time.monotonic() + wait, action)
        self.at_once(lambda: self._appointments.append(appointment))

    def keep_appointments(self, until: float) -> None:
        """They run under the lock, so none may wait for a node."""

        def is_due(it: _Appointment) -> bool:
            return it.by_devnet <= until or it.by_host <= time.monotonic()

        def keep() -> None:
            for it in sorted(filter(is_due, self._appointments), key=lambda it: it.by_devnet):
                self._appointments.remove(it)
                it.action()

        if any(map(is_due, self._appointments[:])):
            self.at_once(keep)

    def _catch_up(self) -> None:
        self.keep_appointments(self.now)
        for node in () if self.is_stormy else self.nodes:
            node.child.poll_chain()
        self.settle()
