"""What an import keeps beyond the wallet's own coins."""

from __future__ import annotations

from arknode.messages.packages import CustomVtxo
from arknode.storage.txn import Table

CUSTOM_VTXOS = Table("vtxo_custom", CustomVtxo)  # By outpoint; their ancestry is stored too.
