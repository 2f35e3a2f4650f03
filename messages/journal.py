"""What statements are made of."""

from __future__ import annotations

from arknode.messages.actions import Kind
from arknode.messages.codec import Record, record


@record("ark.journal.entry")
class Entry(Record):
    """What one movement did to the books within one second."""

    at: int
    action: str
    kind: Kind
    amount: int
    """Fee included."""
    fee: int
    txid: str
    incoming: bool
    """Of the movement, so that a receipt which is taken back does not count as a payment."""


@record("ark.journal.totals")
class Totals(Record):
    balance: int = 0
    last_at: int = 0
    """The time of the last entry that was dated by the clock. Zero until there is one."""
