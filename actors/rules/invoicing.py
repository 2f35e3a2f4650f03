"""What an invoice's receipts add up to."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.actions import Finality, Status
from arknode.messages.invoices import Invoice, InvoiceStatus
from arknode.messages.receipts import ReceiptChanged


@dataclass(frozen=True, slots=True)
class Tally:
    paid: int
    pending: int
    """Seen, and in no block."""
    settled: int
    paid_at: int | None
    """When the payment was made that completed the amount."""


def is_late(invoice: Invoice, receipt: ReceiptChanged) -> bool:
    is_after = invoice.expires_at is not None and receipt.paid_at > invoice.expires_at
    return is_after and receipt.id not in invoice.in_time


def tally(invoice: Invoice) -> Tally:
    paid, pending, settled, paid_at = 0, 0, 0, None
    for receipt in sorted(invoice.receipts, key=lambda receipt: receipt.paid_at):
        if receipt.status is not Status.SUCCESSFUL:
            pending += receipt.amount
            continue
        paid += receipt.amount
        settled += receipt.amount if receipt.finality is Finality.SETTLED else 0
        if paid_at is None and paid >= invoice.request.amount:
            paid_at = receipt.paid_at
    return Tally(paid, pending, settled, paid_at)


def status_of(invoice: Invoice) -> InvoiceStatus:
    """It depends on when each payment was made, and never on the order of the news."""
    if invoice.status is InvoiceStatus.CANCELLED:
        return invoice.status
    amount, paid = invoice.request.amount, tally(invoice).paid
    in_time = [receipt for receipt in invoice.receipts if not is_late(invoice, receipt)]
    if sum(receipt.amount for receipt in in_time if receipt.status is Status.SUCCESSFUL) >= amount:
        return InvoiceStatus.PAID if paid == amount else InvoiceStatus.OVERPAID
    if paid >= amount:
        return InvoiceStatus.PAID_LATE
    # A payer who was in time is not to blame for slow blocks.
    if invoice.overdue and sum(receipt.amount for receipt in in_time) < amount:
        return InvoiceStatus.EXPIRED
    return InvoiceStatus.UNDERPAID if paid else InvoiceStatus.OPEN


def is_asking_for(invoice: Invoice, amount: int) -> bool:
    """Whether that much more could come without its being paid twice."""
    sums = tally(invoice)
    is_due = sums.paid + sums.pending + amount <= invoice.request.amount
    return is_due and invoice.status is not InvoiceStatus.CANCELLED
