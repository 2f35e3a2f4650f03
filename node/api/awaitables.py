"""A node's methods for asyncio."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import Any


class Awaitables:
    """Each call runs on a thread of the loop's executor. Cancelling it cancels no operation."""

    def __init__(self, node: object) -> None:
        self._node = node

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        import asyncio

        if name.startswith("_") or not callable(getattr(type(self._node), name, None)):
            raise AttributeError(f"{type(self._node).__name__} has no method {name!r}")
        return functools.partial(asyncio.to_thread, getattr(self._node, name))
