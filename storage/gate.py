"""Counting open transactions, since resizing or closing under one crashes the interpreter."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from arknode.messages.errors import StoreError

PATIENCE_SECONDS = 30.0


class Gate:
    """Many threads inside, or one alone. Newcomers queue behind a thread waiting to be alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._inside: list[int] = []
        self._waiting = 0

    def enter(self) -> int:
        """Returns the token for `leave`."""
        thread = threading.get_ident()
        with self._lock:
            while self._waiting and thread not in self._inside:
                self._changed.wait()
            self._inside.append(thread)
        return thread

    def leave(self, token: int) -> None:
        with self._lock:
            self._inside.remove(token)
            if self._waiting:
                self._changed.notify_all()

    @property
    def is_wanted(self) -> bool:
        """Whether a thread waits for those inside to leave."""
        return self._waiting > 0

    def is_nested(self, token: int) -> bool:
        """Whether that thread was inside already, and so cannot wait to be alone."""
        return self._inside.count(token) > 1

    @contextlib.contextmanager
    def shut(self) -> Iterator[None]:
        """Let nobody new in. Those inside carry on."""
        with self._lock:
            self._waiting += 1
        try:
            yield
        finally:
            with self._lock:
                self._waiting -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with self.shut(), self._lock:
            if threading.get_ident() in self._inside or not self._changed.wait_for(
                lambda: not self._inside, PATIENCE_SECONDS
            ):
                raise StoreError("the store cannot grow or close while a read is left open")
            yield
