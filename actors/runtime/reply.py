"""The future that a caller waits on."""

from __future__ import annotations

import queue
import sys
import threading
from typing import TYPE_CHECKING, Any

import pykka

if TYPE_CHECKING:
    from pykka._types import OptExcInfo


class Reply(pykka.Future[Any]):
    """As pykka's `ThreadingFuture`, on a bare lock: its `Condition` costs as much as a turn."""

    def __init__(self) -> None:
        super().__init__()
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def get(self, *, timeout: float | None = None) -> Any:
        if self._get_hook:
            return super().get(timeout=timeout)
        patience = -1 if timeout is None else max(0, timeout)
        if self._outcome is None and self._pending.acquire(timeout=patience):
            self._pending.release()  # For the next who waits.
        if self._outcome is None:
            raise pykka.Timeout(f"{timeout} seconds")
        value, error = self._outcome
        if error is not None:
            raise error.with_traceback(self._traceback)  # Callers may share one error.
        return value

    def set(self, value: Any = None) -> None:
        self._settle(value, None)

    def set_exception(self, exc_info: OptExcInfo | None = None) -> None:
        _, error, self._traceback = exc_info or sys.exc_info()
        self._settle(None, error)

    def _settle(self, value: Any, error: BaseException | None) -> None:
        if self._outcome or self._get_hook:
            raise queue.Full
        self._outcome = value, error
        self._pending.release()
