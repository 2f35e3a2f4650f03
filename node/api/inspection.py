"""What every handle on a store offers, with a wallet or without: dumps, traces and closing."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from arknode.api.awaitables import Awaitables
from arknode.api.guard import guard_methods
from arknode.engine.link import Link
from arknode.messages import catalog
from arknode.storage.runtime import SYSTEM

if TYPE_CHECKING:
    from arknode.dump.model import DeadLetterInfo, Dump, OperationTrace
    from arknode.dump.snapshot import Snapshot


class Inspection:
    _needs_wallet: ClassVar[bool] = False
    """Said of the methods that the class itself defines."""

    def __init__(self, link: Link) -> None:
        catalog.load_all()
        self._link = link
        self._closed = False
        self._closing = threading.RLock()
        try:
            self._has_wallet = link.holds(SYSTEM.is_empty)
        except BaseException:
            link.close()
            raise

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("arknode."):
            guard_methods(cls, cls._needs_wallet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aio.close()

    def close(self) -> None:
        """Safe to repeat, from any thread."""
        with self._closing:
            if not self._closed:
                self._closed = True
                self._link.close()

    @property
    def aio(self) -> Awaitables:
        """The same methods for asyncio: `await node.aio.sync()` never holds up the event loop."""
        return Awaitables(self)

    @property
    def directory(self) -> Path:
        return self._link.directory

    def dump(
        self,
        address: str = "",
        *,
        kind: str = "",
        state: str = "",
        limit: int = 100,
        after: str = "",
        redact: bool = False,
    ) -> Dump:
        """Every actor and why it waits, at one instant. For the next page, `after=dump.next`."""
        with self._snapshot(redact) as snapshot:
            return snapshot.dump(address, kind=kind, state=state, limit=limit, after=after)

    def dump_html(self, address: str = "", *, redact: bool = False, **filters: Any) -> str:
        """The dump as one self-contained web page, with the latest traces. Filters as `dump`."""
        with self._snapshot(redact) as snapshot:
            return snapshot.page(snapshot.dump(address, **filters))

    def trace(self, id: str, *, redact: bool = False) -> OperationTrace:
        """The messages that an operation caused, in order, each with the change that it made."""
        with self._snapshot(redact) as snapshot:
            return snapshot.trace(id)

    def dead_letters(self) -> list[DeadLetterInfo]:
        """Messages that their actor could not handle, oldest first."""
        with self._snapshot(False) as snapshot:
            return snapshot.dead_letters()

    @contextlib.contextmanager
    def _snapshot(self, redact: bool) -> Iterator[Snapshot]:
        from arknode.dump.snapshot import Snapshot  # It loads every actor, which takes a while.

        running = self._link.is_running() and not self._link.pulse().is_frozen
        with self._link.store.read() as view:
            yield Snapshot(self._link, view, running, redact)


guard_methods(Inspection, needs_wallet=False)
