"""What the simulator is looking for."""

from __future__ import annotations


class Violation(BaseException):
    """An invariant does not hold. No `except Exception` in the node may swallow it."""

    def __init__(self, invariant: str, message: str) -> None:
        super().__init__(invariant, message)
        self.invariant, self.message = invariant, message

    def __str__(self) -> str:
        return f"{self.invariant}: {self.message}"
