"""The one clock that the chain and the operator share.

Bitcoin Core refuses blocks dated in the future and has no public mock time, so a clock that can
be moved forward has to start in the past.
"""

from __future__ import annotations

import json
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from arknode.devnet.errors import DevnetError

ClockMode = Literal["manual", "shifted", "wall"]

START = 1_577_836_800.0  # 2020-01-01T00:00:00Z


class ClockError(DevnetError):
    """The clock cannot be moved as asked, or its file cannot be read."""


class Timed(Protocol):
    def next_deadline(self) -> float | None: ...


def earliest(*parts: Timed | None) -> float | None:
    """The first of their deadlines. A simulation asks before each of its steps."""
    first = None
    for part in parts:
        if part and (at := part.next_deadline()) is not None and (first is None or at < first):
            first = at
    return first


class Clock(ABC):
    mode: ClassVar[ClockMode]

    def __init__(self, wall: Callable[[], float] = time.time) -> None:
        self._wall = wall

    @abstractmethod
    def now(self) -> float:
        """Seconds since the Unix epoch."""

    @abstractmethod
    def _jump(self, seconds: float) -> None: ...

    def advance(self, seconds: float) -> None:
        """Jump forward, or raise `ClockError` and stay put."""
        if not 0 <= seconds < math.inf:
            raise ClockError(f"cannot advance by {seconds} seconds: the clock only moves forward")
        room = self._wall() - self.now()
        if seconds > room:
            raise ClockError(
                f"cannot advance by {seconds} seconds: the clock is only {max(0, int(room))} "
                "seconds behind the real time, and Bitcoin Core rejects blocks from the future"
            )
        self._jump(seconds)


class ManualClock(Clock):
    """Simulated time: moves only when told."""

    mode = "manual"

    def __init__(self, start: float = START, wall: Callable[[], float] = time.time) -> None:
        super().__init__(wall)
        self._now = start

    def now(self) -> float:
        return self._now

    def _jump(self, seconds: float) -> None:
        self._now += seconds


class ShiftedClock(Clock):
    """The real time less a lag, which `advance` shortens and `path` keeps across restarts."""

    mode = "shifted"

    def __init__(
        self, path: Path | None = None, start: float = START, wall: Callable[[], float] = time.time
    ) -> None:
        super().__init__(wall)
        self._path = path
        if path is not None and path.exists():
            self._lag = _read_lag(path)
        else:
            self._set_lag(wall() - start)

    def now(self) -> float:
        return self._wall() - self._lag

    def _jump(self, seconds: float) -> None:
        self._set_lag(self._lag - seconds)

    def _set_lag(self, lag: float) -> None:
        if self._path is not None:
            draft = self._path.with_suffix(".new")
            with draft.open("w") as file:
                json.dump({"lag": lag}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        self._lag = lag


class WallClock(Clock):
    """The real time, for clients that cannot adopt another."""

    mode = "wall"

    def now(self) -> float:
        return self._wall()

    def advance(self, seconds: float) -> None:
        self._jump(seconds)

    def _jump(self, seconds: float) -> None:
        raise ClockError("cannot advance: this devnet's clock follows the real time")


def open_clock(mode: str, directory: Path | None = None) -> Clock:
    """The running clock of that mode; a shifted one keeps its lag in `directory`."""
    match mode:
        case "shifted":
            return ShiftedClock(directory and directory / "clock.json")
        case "wall":
            return WallClock()
    raise ClockError(f"unknown clock {mode!r}: choose shifted or wall")


def _read_lag(path: Path) -> float:
    try:
        lag = float(json.loads(path.read_bytes())["lag"])
    except (ValueError, KeyError, TypeError) as error:
        raise ClockError(f"the clock file {path} is damaged") from error
    if not math.isfinite(lag):
        raise ClockError(f"the clock file {path} is damaged")
    return lag
