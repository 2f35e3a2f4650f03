"""The handle on something that moves money."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from arknode.api.guard import guarded
from arknode.api.views import Movement
from arknode.engine.link import Link
from arknode.messages.actions import Action, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.errors import NotRunning, OperationFailed, Timeout
from arknode.storage.actions import ACTIONS, with_parts
from arknode.storage.txn import View

_FIRST_POLL, _LAST_POLL = 0.002, 0.1


class Operation:
    """It is stored, and goes on whether or not anybody waits. A dry run's has no `id`."""

    def __init__(self, link: Link, action: Action) -> None:
        self._link, self._last = link, action
        self.id = action.id

    def __repr__(self) -> str:
        return f"<Operation {self.id or 'not stored'}: {self._last.kind}, {self._last.status}>"

    @property
    def movement(self) -> Movement:
        """How it stands now; after the node has closed, how it last stood."""
        try:
            with self._link.store.read() as view:
                self._read(view)
        except NotRunning:
            pass
        return Movement.of(self._last)

    @property
    def status(self) -> Status:
        return self.movement.status

    @property
    def fee(self) -> int:
        return self.movement.fee

    @property
    def txid(self) -> str:
        return self.movement.txid

    @property
    def outputs(self) -> tuple[str, ...]:
        """For a payment: one outpoint for each recipient in order, then the change."""
        return self.movement.outputs

    @guarded
    def result(self, timeout: float | None = None) -> Movement:
        """Wait for success. Raises `OperationFailed`, or `Timeout`, which cancels nothing."""
        if not self._link.wait(self._has_ended, timeout):
            action = self._last
            waits = f", waiting for {action.parked}" if action.parked else ""
            trouble = f" ({action.problem.message})" if action.problem else ""
            raise Timeout(f"operation {self.id} is still pending{waits}{trouble}")
        return self._outcome()

    @guarded
    def wait(self, timeout: float | None = None) -> Movement:
        """Wait until it ends, or waits for something slow such as a block. Never raises for it."""
        self._link.wait(lambda view: self._has_ended(view) or bool(self._last.parked), timeout)
        return Movement.of(self._last)

    def __await__(self) -> Generator[Any, None, Movement]:
        return self._awaited().__await__()

    async def _awaited(self) -> Movement:
        import asyncio

        pause = _FIRST_POLL
        while not self._link.wait(self._has_ended, 0):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LAST_POLL)
        return self._outcome()

    def _outcome(self) -> Movement:
        action = self._last
        if action.status is Status.CANCELLED and action.problem != OUTCOME_UNKNOWN:
            raise OperationFailed(f"operation {self.id} was cancelled", "cancelled")
        if action.status in (Status.FAILED, Status.CANCELLED) and action.problem:
            raise OperationFailed(action.problem.message, action.problem.code)
        return Movement.of(action)

    def _has_ended(self, view: View) -> bool:
        return self._read(view).status is not Status.PENDING or not self.id

    def _read(self, view: View) -> Action:
        if self.id:
            self._last = with_parts(view, ACTIONS.need(view, self.id))
        return self._last
