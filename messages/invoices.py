"""Invoices: asking for an amount, and knowing how that stands."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.messages.chain import Unspent
from arknode.messages.codec import Record, record
from arknode.messages.receipts import ReceiptChanged
from arknode.messages.runtime import Effect, Lane
from arknode.messages.wallet import Submit

INVOICES = "ark.invoices"
INVOICE = "ark.invoice"


def invoice_address(id: str) -> str:
    return f"{INVOICE}/{id}"


class InvoiceStatus(enum.StrEnum):
    OPEN = "open"
    UNDERPAID = "underpaid"
    PAID = "paid"
    OVERPAID = "overpaid"
    EXPIRED = "expired"
    PAID_LATE = "paid_late"
    CANCELLED = "cancelled"

    @property
    def is_waiting(self) -> bool:
        return self in (InvoiceStatus.OPEN, InvoiceStatus.UNDERPAID)

    @property
    def is_paid(self) -> bool:
        """In full, on time or not."""
        return self in (InvoiceStatus.PAID, InvoiceStatus.OVERPAID, InvoiceStatus.PAID_LATE)


@record("ark.invoices.create")
class CreateInvoice(Record):
    """Answered with the `Invoice`. Two under one key must be equal."""

    amount: int
    key: str = ""
    label: str = ""
    lifetime: int | None = None
    metadata: str = "{}"
    onchain: bool | None = None
    """Whether it offers an on-chain address. With None, if a restore would find that one."""


@dataclass(frozen=True, slots=True)
class Refund:
    key: str
    operation: str
    amount: int
    whole: bool


@record("ark.invoice")
class Invoice(Record):
    id: str
    seq: int
    request: CreateInvoice
    created_at: int
    address: str
    onchain_address: str
    metadata: str
    status: InvoiceStatus = InvoiceStatus.OPEN
    receipts: tuple[ReceiptChanged, ...] = ()
    """The last news of each that is not lost."""
    refunds: tuple[Refund, ...] = ()
    """Every one that was started. The ledger knows how each stands."""
    in_time: tuple[str, ...] = ()
    """Receipts that were in the mempool at its deadline, whenever the scanner first saw them."""
    overdue: bool = False

    @property
    def expires_at(self) -> int | None:
        return self.request.lifetime and self.created_at + self.request.lifetime


@record("ark.invoice.deadline_passed")
class DeadlinePassed(Record):
    """Whatever was paid before it has been booked, as far as the servers show."""


@record("ark.invoice.seen_in_time")
class SeenInTime(Record):
    receipt: str


@record("ark.invoice.cancel")
class CancelInvoice(Record):
    pass


@record("ark.invoice.set_metadata")
class SetMetadata(Record):
    metadata: str


@record("ark.invoice.refund")
class RefundInvoice(Record):
    """Answered as the payer answers that `Pay`."""

    submit: Submit
    whole: bool
    """It pays all that can be refunded, whatever amount its payee has."""


@record("ark.invoices.due")
class DeadlinesDue(Record):
    pass


@record("ark.invoices.expiring")
class Expiring(Record):
    """How the look at the invoices that are past their deadline stands."""

    looking: bool = False
    tries: int = 0


@record("ark.invoices.last_look")
class LastLook(Effect):
    """Ask the servers whether these were paid in a way that the wallet has yet to book."""

    LANE = Lane.INDEXER

    ids: tuple[str, ...]


@record("ark.invoices.last_looked")
class LastLooked(Record):
    ids: tuple[str, ...]
    in_doubt: tuple[str, ...]
    unbooked: tuple[tuple[str, Unspent], ...] = ()
    """On-chain payments that the scanner has yet to see, each with its invoice's id."""
