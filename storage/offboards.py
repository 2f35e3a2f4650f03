"""Offboards in progress, and every transaction that one of them signed forfeits for."""

from __future__ import annotations

from arknode.messages.offboard import Checkpoint
from arknode.storage.txn import Index, Table

OPEN_OFFBOARDS = Table("state/offboard", Checkpoint)  # The offboard actors' own states.
OFFBOARD_TXS = Index("offboard_tx")  # Txid to action id, for good: one payment answers one action.
