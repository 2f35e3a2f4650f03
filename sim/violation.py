"""What the simulator is looking for."""

from __future__ import annotations

import traceback
from pathlib import Path


class Violation(BaseException):
    """An invariant does not hold. No `except Exception` in the node may swallow it."""

    def __init__(self, invariant: str, message: str) -> None:
        super().__init__(invariant, message)
        self.invariant, self.message = invariant, message

    @classmethod
    def crash(cls, what: str, error: BaseException) -> Violation:
        frames = traceback.extract_tb(error.__traceback__)[:-4:-1]
        places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        return cls("crash", f"{what}: {error!r} at {places}")

    def __str__(self) -> str:
        return f"{self.invariant}: {self.message}"


class Injected(RuntimeError):
    """A crash that the simulator has put into an actor, and so no fault of the node's."""
