"""Adding to the wallet's key epochs: those that are open, and those that are only watched."""

from __future__ import annotations

from arknode.messages.coins import Lock
from arknode.messages.frozen import replace
from arknode.storage.rotation import KEYS_AHEAD, epoch_count, known_xpubs
from arknode.storage.txn import Txn, ordinal
from arknode.storage.wallet import IDENTITY


def add_epoch(txn: Txn, xpub: str) -> None:
    identity = IDENTITY.need(txn)
    IDENTITY.put(txn, "", replace(identity, xpubs=(*identity.xpubs, xpub)))


def keep_key_ahead(txn: Txn, epoch: int, xpub: str) -> None:
    """Its scripts can then be watched, though none is given out until it opens."""
    KEYS_AHEAD.put(txn, ordinal(epoch), xpub)


def open_paid_epoch(txn: Txn, lock: Lock) -> None:
    """A coin under a key that was only watched shows that the wallet had rotated that far."""
    if lock.key.epoch >= (count := epoch_count(txn)):
        for xpub in known_xpubs(txn)[count : lock.key.epoch + 1]:
            add_epoch(txn, xpub)
