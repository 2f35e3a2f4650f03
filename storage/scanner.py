"""Where the scanner stands, and the final blocks that it has yet to check."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.messages.runtime import Problem
from arknode.messages.scanner import Cursors, Halt, Notable, ScriptState
from arknode.storage.actions import next_number
from arknode.storage.txn import Counters, Index, Table, Txn, View, ordinal

CURSORS = Table("cursors", Cursors)
NOTABLE = Table("notable", Notable)  # By height, until checked.
SETTLED = Index("settled")  # "height txid" of recent transactions that were declared final.
HALT = Table("halt", Halt)
SCRIPT_STATES = Table("scanner_script", ScriptState)  # By script.
OWED = Counters("scanner_owed")  # Scripts that must be asked about, to their place in line.
UNLEARNT = Table("scanner_unlearnt", Problem)  # By topic.
FEE_TOPIC = "fee rate"
TRANSACTIONS_TOPIC = "transactions"


def owe(txn: Txn, scripts: Iterable[bytes]) -> None:
    """Have the scanner ask about scripts that may have been paid in blocks that it has read."""
    if new := [key for key in map(bytes.hex, scripts) if not OWED.has(txn, key)]:
        place = next_number(txn, "scanner_owed")
        for key in new:
            OWED.put(txn, key, place)


def unlearnt_problems(view: View) -> list[Problem]:
    """What the last looks could not learn of our coins and transactions."""
    return [problem for topic, problem in UNLEARNT.items(view) if topic != FEE_TOPIC]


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
