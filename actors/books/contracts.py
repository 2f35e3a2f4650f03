"""Scripts of a flow's own, on which the receiver listens for it."""

from __future__ import annotations

from arknode.actors.books import subscriptions
from arknode.actors.runtime.turn import Turn
from arknode.messages.receiver import WatchedScript
from arknode.storage.receiver import CONTRACTS


def watch(turn: Turn, script: bytes, *, is_ours: bool) -> None:
    """Have this actor told `ScriptMoved`. With `is_ours`, what comes back from it is a refund."""
    CONTRACTS.put(turn.txn, script.hex(), WatchedScript(turn.address, is_ours))
    subscriptions.add(turn, script)


def unwatch(turn: Turn, script: bytes) -> None:
    if (watched := CONTRACTS.get(turn.txn, script.hex())) and watched.owner == turn.address:
        CONTRACTS.delete(turn.txn, script.hex())
