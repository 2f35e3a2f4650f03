"""How the public API reaches a store, and the node that writes it: here, another process's."""

from __future__ import annotations

import contextlib
import functools
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from arknode.home.layout import open_store
from arknode.messages.codec import Record
from arknode.messages.errors import NotRunning
from arknode.storage import runtime as tables
from arknode.storage.balance import clock_offset
from arknode.storage.lock import DirectoryLock
from arknode.storage.store import MapGrown, Store
from arknode.storage.txn import View

if TYPE_CHECKING:
    from arknode.actors.flow import Flows
    from arknode.actors.policy import Policy
    from arknode.actors.runtime.dispatcher import Dispatcher

Predicate = Callable[[View], bool]
_FIRST_POLL, _LAST_POLL = 0.002, 0.05


class Link:
    """To a store, and to whichever other process runs its node. Commands go through the store."""

    runs_node = False

    def __init__(self, directory: Path, store: Store) -> None:
        self.directory, self.store = directory, store

    @classmethod
    def to(cls, directory: Path) -> Link:
        return cls(directory, open_store(directory))

    @functools.cached_property
    def flows(self) -> Flows:
        """A host's own flows are known only in the process that runs them."""
        from arknode.engine.wiring import own_flows  # It loads every actor, which takes a while.

        return own_flows()

    def now(self, view: View | None = None) -> float:
        """The node's time. Pass the view that you hold, if any."""
        if view is not None:
            return time.time() + clock_offset(view)
        with self.store.read() as fresh:
            return self.now(fresh)

    def is_running(self) -> bool:
        return DirectoryLock(self.directory).is_held_elsewhere()

    def inside(self) -> tuple[Dispatcher, Policy] | None:
        """The node itself, where this process runs it."""
        return None

    def tell(self, to: str, message: Record) -> None:
        """Returns once the message is on disk."""
        if inside := self.inside():
            inside[0].wait(inside[0].submit(to, message, wants_reply=False))
        else:
            self._post(to, message)

    def ask(self, to: str, message: Record) -> Record | None:
        """Returns once the message is handled and its outcome is on disk."""
        id = self._post(to, message)
        while not self.wait(lambda view: tables.answer_to(view, id) is not None, 1.0):
            self._need_node("; the request is stored, and runs at its next start")
        with self.store.read() as view:
            answer = tables.answer_to(view, id)
        if answer and answer.problem:
            raise answer.problem.error()
        return answer.value if answer else None

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        """False if it is still untrue after `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        pause = _FIRST_POLL
        while not self.holds(predicate):
            if deadline is not None and time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(pause * 1.5, _LAST_POLL)
        return True

    def holds(self, predicate: Predicate) -> bool:
        with self.store.read() as view:
            return predicate(view)

    def close(self) -> None:
        self.store.close()

    def _post(self, to: str, message: Record) -> str:
        self._need_node("")
        id = secrets.token_hex(16)
        while True:
            with contextlib.suppress(MapGrown):
                with self.store.write() as txn:
                    tables.leave_post(txn, id, to, message)
                return id

    def _need_node(self, note: str) -> None:
        if not self.is_running():
            raise NotRunning(f"no node is running in {self.directory}{note}")
