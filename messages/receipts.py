"""Following each receipt until it is settled or lost."""

from __future__ import annotations

from arknode.messages.actions import Action, Finality, Status
from arknode.messages.codec import Record, record
from arknode.protocol.outpoint import Outpoint

SETTLER = "ark.settler"


@record("ark.receipts.changed")
class ReceiptChanged(Record):
    """Tells the actor that owns an address how a payment to it stands, each time that changes."""

    id: str
    address: str
    amount: int
    paid_at: int
    status: Status
    """It counts while `successful`. It is `pending` before its block, and after a reorg."""
    finality: Finality
    outpoints: tuple[Outpoint, ...]

    @classmethod
    def of(cls, it: Action) -> ReceiptChanged:
        paid_at = it.paid_at or it.created_at
        amount = it.gross or it.amount
        return cls(it.id, it.address, amount, paid_at, it.status, it.finality, it.outputs)


@record("ark.receipts.carrier")
class Carrier(Record):
    """A coin whose fate decides a receipt's: the one that was paid, or change made from it."""

    finality: Finality = Finality.PRECONFIRMED
    receipt: str = ""
    """The movement that brought it, unless it is change."""
    spent_by: str = ""
    """From here on it stands as the weakest of our outputs of that transaction."""
    due: int | None = None
    """The first block from this time on has it judged again."""
    height: int = 0
    """For a deposit that was spent before its block was known, a height that it is not above."""
    void: bool = False
    """A commitment under it can never confirm."""


@record("ark.receipts.arrived")
class Arrived(Record):
    """Book the receipt of a VTXO that has just been admitted."""

    receipt: Action


@record("ark.receipts.judge")
class Judge(Record):
    """Look again at these receipts and carriers, and with `due` at those that waited."""

    receipts: tuple[str, ...] = ()
    carriers: tuple[Outpoint, ...] = ()
    due: bool = False


@record("ark.receipts.backfill")
class Backfill(Record):
    """Go on through the receipts that an older release stored."""


@record("ark.settler.settle")
class Settle(Record):
    """Take this VTXO or deposit into a batch, as soon as that can be done."""

    outpoint: Outpoint
    amount: int
    """Of the receipt, which sets the most that is paid for it."""
    tries: int = 0
