"""New scripts that wait for the receiver to add them to its stream."""

from __future__ import annotations

from itertools import islice

from arknode.actors.runtime.turn import Turn
from arknode.messages.receiver import RECEIVER, ExtendDue
from arknode.storage.receiver import UNSUBSCRIBED
from arknode.storage.txn import Txn


def add(turn: Turn, script: bytes) -> None:
    """Only the first to wait wakes the receiver, which goes on until none is left."""
    if UNSUBSCRIBED.is_empty(turn.txn):
        turn.tell(RECEIVER, ExtendDue())
    UNSUBSCRIBED.put(turn.txn, script.hex())


def take(txn: Txn, limit: int | None = None) -> tuple[bytes, ...]:
    keys = list(islice(UNSUBSCRIBED.keys(txn), limit))
    for key in keys:
        UNSUBSCRIBED.delete(txn, key)
    return tuple(map(bytes.fromhex, keys))
