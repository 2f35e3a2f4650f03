"""A devnet server on real time, as the simulator's plays and faults expect a world to be."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from arknode.devnet.operator import Settings
from arknode.devnet.server import Server, serve_in_background

HASTE = 10
"""Faults pass this many times sooner than in the simulator, where waiting costs nothing."""
LONGEST_FAULT = 12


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
        self.clock = devnet.clock
        self._appointments: list[tuple[float, Callable[[], object]]] = []

    @property
    def now(self) -> float:
        return self.clock.now()

    def advance(self, seconds: float) -> None:
        self.devnet.advance(seconds)

    def run(self, seconds: float) -> None:
        time.sleep(seconds)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        due = time.monotonic() + min(seconds / HASTE, LONGEST_FAULT)
        self.server.call(lambda _: self._appointments.append((due, action)))

    def keep_appointments(self, until: float) -> None:
        """`until` is by `time.monotonic`. They run under the lock, so none may wait for a node."""

        def keep(_: object) -> None:
            self._appointments.sort(key=lambda appointment: appointment[0])
            while self._appointments and self._appointments[0][0] <= until:
                self._appointments.pop(0)[1]()

        self.server.call(keep)
