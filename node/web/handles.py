"""Operations and events of a node on another host."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from typing import Any, Self

from arknode.api.events import EventStream
from arknode.api.operation import Operation
from arknode.api.views import Movement
from arknode.messages.actions import Event, Status
from arknode.messages.errors import InvalidInput, NotRunning, OperationFailed, Timeout
from arknode.web.routes import BY_NAME
from arknode.web.session import Session

_THREAD_SECONDS = 1.0
"""How long one of asyncio's threads waits, so that a cancelled task soon gives it back."""


class RemoteOperation(Operation):
    def __init__(self, session: Session, movement: Movement) -> None:
        self._session, self.id = session, movement.id
        self._last: Any = movement  # It has every field that the base reads of an action.

    @property
    def movement(self) -> Movement:
        with contextlib.suppress(NotRunning):
            self._ask("get_operation", patient=False)
        last: Movement = self._last
        return last

    def result(self, timeout: float | None = None) -> Movement:
        if not self.id and self._last.status is Status.FAILED:
            raise OperationFailed(self._last.problem.message, self._last.problem.code)
        return self._ask("operation_result", timeout=timeout)

    def wait(self, timeout: float | None = None) -> Movement:
        try:
            return self._ask("wait_for_operation", timeout=timeout)
        except Timeout as error:
            if timeout is None or not _is_patience_over(error):
                raise
        return self.movement

    async def _awaited(self) -> Movement:
        while True:
            try:
                return await asyncio.to_thread(self.result, _THREAD_SECONDS)
            except Timeout as error:
                if not _is_patience_over(error):
                    raise

    def _current(self) -> Any:
        return self.movement

    def _ask(self, name: str, patient: bool = True, **named: Any) -> Movement:
        if self.id:
            self._last = self._session.call(BY_NAME[name], {"id": self.id, **named}, patient)
        last: Movement = self._last
        return last


class RemoteEvents(EventStream):
    """It asks for a page at a time from its cursor, so a lost connection loses no event."""

    def __init__(self, session: Session, after: int, follow: bool, timeout: float | None) -> None:
        if after < 0:
            raise InvalidInput("a cursor cannot be negative")
        self._session, self._follow, self._timeout = session, follow, timeout
        self._page, self.cursor = deque(), after

    def __next__(self) -> Event:
        if not self._page and not self._fetch(self._timeout):
            raise StopIteration
        return self._take()

    async def __anext__(self) -> Event:
        left = float("inf") if self._timeout is None else self._timeout
        await asyncio.sleep(0)
        while not self._page and not await asyncio.to_thread(
            self._fetch, min(left, _THREAD_SECONDS)
        ):
            if not self._follow or (left := left - _THREAD_SECONDS) <= 0:
                raise StopAsyncIteration
        return self._take()

    def skip_to_end(self) -> Self:
        self._page.clear()
        self.cursor = self._session.call(BY_NAME["event_cursor"], {})
        return self

    def _fetch(self, timeout: float | None) -> bool:
        named = {"after": self.cursor, "follow": self._follow, "timeout": timeout}
        try:
            page = self._session.call(BY_NAME["event_page"], named)
        except Timeout as error:
            if timeout is None or not _is_patience_over(error):
                raise
            return False
        # A cancelled task's thread may come back after the stream has moved on.
        self._page = deque(event for event in page if event.cursor > self.cursor)
        return bool(self._page)


def _is_patience_over(error: Timeout) -> bool:
    """As against a server that has said nothing."""
    return error.code == "timeout"
