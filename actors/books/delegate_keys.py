"""Choosing the delegate that new scripts name. Scripts given out earlier stay watched."""

from __future__ import annotations

from arknode.actors.books import addresses
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Lock, Purpose
from arknode.protocol.schnorr import xonly
from arknode.storage.delegate_keys import KEY_IN_USE


def use(turn: Turn, key: bytes) -> Lock:
    """New Ark addresses, change and refreshed coins name this key. Gives the first address."""
    KEY_IN_USE.put(turn.txn, "", xonly(key).hex())
    return addresses.give_out(turn, Purpose.VTXO).lock


def stop(turn: Turn) -> Lock:
    """New scripts have two leaves. Gives the first address."""
    KEY_IN_USE.delete(turn.txn, "")
    return addresses.give_out(turn, Purpose.VTXO).lock
