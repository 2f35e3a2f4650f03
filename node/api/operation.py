"""The handle on something that moves money."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

from arknode.api.guard import guarded
from arknode.api.rows import Row
from arknode.api.views import Json, Movement
from arknode.engine.link import Link
from arknode.messages.actions import Action, PayRoute, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.errors import NotRunning, OperationFailed, Timeout
from arknode.storage.actions import ACTIONS, OPEN, joined, parts_of
from arknode.storage.txn import View

_FIRST_POLL, _LAST_POLL = 0.002, 0.1


class Operation:
    """It is stored, and goes on whether or not anybody waits. A dry run's has no `id`."""

    def __init__(self, link: Link, action: Action, parts: Sequence[Action] = ()) -> None:
        self._link, self._last, self._parts = link, joined(action, parts), parts
        self.id = action.id

    def __repr__(self) -> str:
        last = self._last
        name, state = (self.id, last.status) if self.id else ("not stored", last.state)
        return f"<Operation {name}: {last.kind}, {state}>"

    @property
    def movement(self) -> Movement:
        """How it stands now; after the node has closed, how it last stood."""
        return Movement.of(self._current(), self._parts)

    @property
    def status(self) -> Status:
        return self._current().status

    @property
    def fee(self) -> int:
        return self._current().fee

    @property
    def txid(self) -> str:
        return self.movement.txid

    @property
    def outputs(self) -> tuple[str, ...]:
        """For a payment: one outpoint for each recipient in order, then the change."""
        return self.movement.outputs

    @property
    def state(self) -> str:
        """`preview` for a dry run, its stage while it is pending, and then its status."""
        return self._current().state

    @property
    def route(self) -> PayRoute:
        """The one that `pay` chose."""
        return self._current().route

    @property
    def rows(self) -> tuple[Row, ...]:
        """For a list: each row, with its own status."""
        return self.movement.rows

    def as_json(self) -> Json:
        return self.movement.as_json()

    @guarded
    def result(self, timeout: float | None = None) -> Movement:
        """Wait for success. Raises `OperationFailed`, or `Timeout`, which cancels nothing."""
        if not self._link.wait(self._has_ended, timeout):
            action = self._current()
            waits = f", waiting for {action.parked}" if action.parked else ""
            trouble = f" ({action.problem.message})" if action.problem else ""
            raise Timeout(f"operation {self.id} is still pending{waits}{trouble}")
        return self._outcome()

    @guarded
    def wait(self, timeout: float | None = None) -> Movement:
        """Wait until it ends, or waits for something slow such as a block. Never raises for it."""
        if self._link.wait(lambda view: self._has_ended(view) or self._is_parked(view), timeout):
            return Movement.of(self._last, self._parts)
        return self.movement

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
            some = ", but some of its rows were paid" if action.amount and action.route else ""
            raise OperationFailed(f"operation {self.id} was cancelled{some}", "cancelled")
        if action.status in (Status.FAILED, Status.CANCELLED) and action.problem:
            raise OperationFailed(action.problem.message, action.problem.code)
        return Movement.of(action, self._parts)

    def _has_ended(self, view: View) -> bool:
        if not self.id:
            return True
        return not OPEN.has(view, self.id) and self._read(view).status is not Status.PENDING

    def _is_parked(self, view: View) -> bool:
        """The first part that is at work decides, so a long list is not read at each commit."""
        open = (id for id in (self.id, *self._last.parts) if OPEN.has(view, id))
        return all(ACTIONS.need(view, id).parked for id in open) and bool(self._read(view).parked)

    def _current(self) -> Action:
        with contextlib.suppress(NotRunning):
            self._link.holds(lambda view: bool(self._read(view)))
        return self._last

    def _read(self, view: View) -> Action:
        if self.id:
            action = ACTIONS.need(view, self.id)
            self._parts = parts_of(view, action)
            self._last = joined(action, self._parts)
        return self._last
