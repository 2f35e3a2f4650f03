"""Work for actors that an earlier start had and this one lacks, such as a host program's.

It is set aside unread, where it keeps nobody waiting, and put back at the next start.
"""

from __future__ import annotations

from arknode.actors.runtime.turn import Batch
from arknode.storage import runtime as tables
from arknode.storage.txn import Txn


def is_absent(batch: Batch, address: str) -> bool:
    kind = address.partition("/")[0]
    return kind not in batch.actors and len(kind) < 400 and tables.KINDS.has(batch.txn, kind)


def put_back(txn: Txn) -> None:
    """Under the same keys, and so in the same order."""
    for key, data in tables.MAIL_ASIDE.raw(txn):
        tables.MAIL_ASIDE.delete(txn, key)
        txn.put(tables.MAIL.prefix + key.encode(), data)
    for key in tables.DUE_ASIDE.keys(txn):
        tables.DUE_ASIDE.delete(txn, key)
        tables.DUE.put(txn, key)
