"""The coins that unsettled receipts depend on."""

from __future__ import annotations

from arknode.messages.receipts import Carrier, Settle
from arknode.storage.txn import Counters, Index, Table

CARRIERS = Table("carrier", Carrier)  # By outpoint, until nothing can change its finality.
SOURCES = Index("carrier_source")  # "txid outpoint": the carriers that a transaction spent.
CARRIERS_DUE = Index("carrier_due")  # "time outpoint".
BACKFILL = Counters("receipt_backfill")  # The "next" place in history, and a row once "done".
DEFERRED = Table("settle_deferred", Settle)  # What came while automatic work was switched off.
