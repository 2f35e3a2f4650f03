"""Where the scanner stands, and the final blocks that it has yet to check."""

from __future__ import annotations

from arknode.messages.runtime import Problem
from arknode.messages.scanner import Cursors, Halt, Notable
from arknode.storage.txn import Index, Table, Txn, View, ordinal

CURSORS = Table("cursors", Cursors)
NOTABLE = Table("notable", Notable)  # By height, until checked.
SETTLED = Index("settled")  # "height txid" of recent transactions that were declared final.
HALT = Table("halt", Halt)


def note_block(txn: Txn, height: int) -> None:
    """Have the scanner stop at a block, unless it has scanned it already."""
    if height >= CURSORS.need(txn).next_to_scan and not NOTABLE.has(txn, ordinal(height)):
        NOTABLE.put(txn, ordinal(height), Notable(height))


def halt_problem(view: View) -> Problem | None:
    halt = HALT.get(view)
    if halt is None:
        return None
    return Problem(
        "deep_reorg",
        f"a reorg replaced block {halt.replaced.height}, which was final, so spending has "
        "stopped; check the chain source, then run `arknode accept-reorg`",
    )
