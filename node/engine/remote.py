"""The actors of another process, as far as a pykka ref needs to know them."""

from __future__ import annotations

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record


class RemoteActor(DurableActor):
    def receive(self, turn: Turn, message: Record) -> None:
        raise RuntimeError("its turns are taken in the process that runs it")
