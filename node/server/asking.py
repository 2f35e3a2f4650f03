"""Asking an actor from the event loop, with no thread parked for the answer."""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from collections import deque
from typing import Any

import pykka

from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.messages.codec import Record

_Outcome = Record | BaseException | None


async def ask(dispatcher: Dispatcher, to: str, message: Record) -> Record | None:
    """Returns once the message is handled and its outcome is on disk."""
    await asyncio.sleep(0)  # Requests that came together are all read first, and share a commit.
    loop = asyncio.get_running_loop()
    reply = _Reply(loop.create_future(), _ANSWERS.setdefault(loop, _Answers()))
    dispatcher.submit(to, message, future=reply)
    if isinstance(outcome := await reply.waiter, BaseException):
        raise outcome
    return outcome


class _Answers:
    """Those on their way to one loop. It is woken once for all that a commit lets out."""

    def __init__(self) -> None:
        self._ready: deque[tuple[asyncio.Future[_Outcome], _Outcome]] = deque()
        self._is_woken = False

    def add(self, waiter: asyncio.Future[_Outcome], outcome: _Outcome) -> None:
        self._ready.append((waiter, outcome))
        if not self._is_woken:
            self._is_woken = True
            with contextlib.suppress(RuntimeError):  # The loop has closed, and the node runs on.
                waiter.get_loop().call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_woken = False
        while self._ready:
            waiter, outcome = self._ready.popleft()
            if not waiter.cancelled():
                waiter.set_result(outcome)


class _Reply(pykka.Future[Any]):
    def __init__(self, waiter: asyncio.Future[_Outcome], answers: _Answers) -> None:
        super().__init__()
        self.waiter, self._answers = waiter, answers

    def set(self, value: Any = None) -> None:
        self._answers.add(self.waiter, value)

    def set_exception(self, exc_info: Any = None) -> None:
        self._answers.add(self.waiter, exc_info[1])


_ANSWERS = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Answers]()
