"""Out-of-round payments, open and ended."""

from __future__ import annotations

from arknode.messages.transfer import Session
from arknode.storage.txn import Table

OPEN_TRANSFERS = Table("state/transfer", Session)
ENDED_TRANSFERS = Table("transfer_ended", Session)
