"""Something that follows every commit of a dispatcher, as a mirror does."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Protocol

from arknode.actors.runtime.outbox import Outbox
from arknode.actors.runtime.turn import Batch


class Follower(Protocol):
    """Called on the dispatcher's thread, so none of these may wait for anything."""

    def attach(self, outbox: Outbox, wake: Callable[[], None]) -> None:
        """Any thread may call `wake` to have `poll` called."""

    def before_commit(self, batch: Batch, keys: Set[bytes], starting: bool) -> None:
        """Last in a transaction that changed those keys. It may yet fail."""

    def after_commit(self, batch: Batch) -> None:
        """It may take effects out of the batch, and give them to the outbox later."""

    def poll(self, now: float) -> bool:
        """Do what is due; false if nothing was."""

    def next_deadline(self) -> float | None:
        """If this is still due after `poll`, a commit is made."""
