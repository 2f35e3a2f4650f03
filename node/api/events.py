"""The stored stream of events, for hosts that must miss none."""

from __future__ import annotations

from collections import deque
from itertools import islice
from typing import Self

from arknode.engine.link import Link
from arknode.messages.actions import Event
from arknode.messages.errors import InvalidInput
from arknode.storage.actions import EVENTS
from arknode.storage.txn import View, ordinal

_PAGE = 256
_POLL_SECONDS = 0.05


class EventStream:
    """An iterator and an async iterator. Store `cursor` with your records, and resume from it."""

    def __init__(self, link: Link, after: int, follow: bool, timeout: float | None) -> None:
        if after < 0:
            raise InvalidInput("a cursor cannot be negative")
        self._link, self._follow, self._timeout = link, follow, timeout
        self._page: deque[Event] = deque()
        self.cursor = after

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if not self._page and not self._link.wait(self._fill, self._timeout if self._follow else 0):
            raise StopIteration
        return self._take()

    async def __anext__(self) -> Event:
        import asyncio

        waited = 0.0
        await asyncio.sleep(0)  # A long backlog must not keep the event loop to itself.
        while not self._page and not self._link.wait(self._fill, 0):
            if not self._follow or (self._timeout is not None and waited >= self._timeout):
                raise StopAsyncIteration
            await asyncio.sleep(_POLL_SECONDS)
            waited += _POLL_SECONDS
        return self._take()

    def skip_to_end(self) -> Self:
        """Pass over every event so far."""
        with self._link.store.read() as view:
            newest = next(EVENTS.items(view, reverse=True), None)
        self._page.clear()
        self.cursor = newest[1].cursor if newest else 0
        return self

    def _fill(self, view: View) -> bool:
        rows = EVENTS.items(view, start=ordinal(self.cursor + 1))
        self._page = deque(event for _, event in islice(rows, _PAGE))
        return bool(self._page)

    def _take(self) -> Event:
        event = self._page.popleft()
        self.cursor = event.cursor
        return event
