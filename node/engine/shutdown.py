"""Closing a node in good order when its process is told to stop."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from arknode.messages.errors import Refused

if TYPE_CHECKING:
    from arknode.api.inspection import Inspection

_BEAT_SECONDS = 0.1
_openers: weakref.WeakKeyDictionary[Inspection, int] = weakref.WeakKeyDictionary()


def close_at_exit(node: Inspection) -> None:
    """A program that just ends would leave its batch, which fails it for everybody."""
    _openers[node] = os.getpid()
    _register()


@contextlib.contextmanager
def on_stop(action: Callable[[], None]) -> Iterator[None]:
    """Act on SIGINT and SIGTERM, so that the node is closed in good order."""
    numbers = (signal.SIGINT, signal.SIGTERM) if _is_main_thread() else ()
    before = [signal.signal(number, lambda *_: action()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def interrupt() -> None:
    raise KeyboardInterrupt


def await_signal(is_running: Callable[[], bool]) -> None:
    if not _is_main_thread():
        raise Refused("only the main thread can wait for a signal")
    caught: list[bool] = []  # No lock, which a handler could find held by its own thread.
    with on_stop(lambda: caught.append(True)):
        while not caught and is_running():
            time.sleep(_BEAT_SECONDS)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@functools.cache
def _register() -> None:
    atexit.register(_close_all)


def _close_all() -> None:
    for node, opener in list(_openers.items()):
        if opener == os.getpid():  # A forked child has none of the node's threads.
            node.close()
