"""An invoice as callers see it."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from arknode.actors.rules.invoicing import is_late, status_of, tally
from arknode.messages.actions import Finality, Status
from arknode.messages.invoices import Invoice as Stored
from arknode.messages.invoices import InvoiceStatus
from arknode.messages.lightning import Invoiced
from arknode.messages.plain import AsJson, Json
from arknode.protocol.uri import payment_uri
from arknode.storage.invoices import refunds_of
from arknode.storage.lightning import swaps_to
from arknode.storage.txn import View


@dataclass(frozen=True, slots=True)
class InvoicePayment(AsJson):
    operation: str
    """The receipt's id in history."""
    address: str
    amount: int
    paid_at: int
    late: bool
    status: Status
    finality: Finality


@dataclass(frozen=True, slots=True)
class InvoiceRefund(AsJson):
    operation: str
    key: str
    address: str
    amount: int
    status: Status


@dataclass(frozen=True, slots=True)
class Invoice(AsJson):
    id: str
    status: InvoiceStatus
    amount: int
    address: str
    """Its Ark address."""
    onchain_address: str
    """Empty if it offers none."""
    uri: str
    """Every way to pay it. Only its Lightning invoice ever changes."""
    key: str
    label: str
    metadata: Json
    created_at: int
    expires_at: int | None
    paid_at: int | None
    """When the payment was made that completed the amount."""
    paid: int
    pending: int
    """Seen, and in no block yet."""
    settled: int
    """The part of `paid` that rests on nobody's word."""
    due: int
    """What the payer has yet to send, while it is open or underpaid."""
    due_uri: str
    """Asks for just that, or is empty."""
    refunded: int
    """With the refunds that are under way."""
    refundable: int
    payments: tuple[InvoicePayment, ...]
    refunds: tuple[InvoiceRefund, ...]
    cursor: int
    lightning: str = ""
    """A Lightning invoice for what is due, if it has one."""
    lightning_expires_at: int | None = None

    @staticmethod
    def of(view: View, it: Stored, overdue: bool = False) -> Invoice:
        asked, sums = it.request, tally(it)
        status = status_of(replace(it, overdue=True)) if overdue else it.status
        due = max(0, asked.amount - sums.paid - sums.pending) if status.is_waiting else 0
        refunds = tuple(
            InvoiceRefund(action.id, each.key, action.paid_address, each.amount, action.status)
            for each, action in refunds_of(view, it)
        )
        refunded = sum(each.amount for each in refunds)
        swaps = (
            each.deal for each in swaps_to(view, it.address) if isinstance(each.phase, Invoiced)
        )
        offer = next((each for each in [*swaps][::-1] if each.from_amount == due), None)
        bolt11 = offer.invoice if offer else ""

        def uri(amount: int) -> str:
            lightning = bolt11 if amount == due else ""
            return payment_uri(it.address, it.onchain_address, amount, asked.label, lightning)

        whole_uri = uri(asked.amount)
        return Invoice(
            id=it.id,
            status=status,
            amount=asked.amount,
            address=it.address,
            onchain_address=it.onchain_address,
            uri=whole_uri,
            key=asked.key,
            label=asked.label,
            metadata=json.loads(it.metadata),
            created_at=it.created_at,
            expires_at=it.expires_at,
            paid_at=sums.paid_at,
            paid=sums.paid,
            pending=sums.pending,
            settled=sums.settled,
            due=due,
            due_uri=whole_uri if due == asked.amount else uri(due) if due else "",
            refunded=refunded,
            refundable=max(0, sums.paid - refunded),
            payments=tuple(
                InvoicePayment(
                    r.id, r.address, r.amount, r.paid_at, is_late(it, r), r.status, r.finality
                )
                for r in it.receipts
            ),
            refunds=refunds,
            cursor=it.seq,
            lightning=bolt11,
            lightning_expires_at=offer.expires_at if offer else None,
        )

    def qr_svg(self) -> str:
        """The QR code of what is due, or else of `uri`, as an `<svg>` element that scales."""
        import segno

        return segno.make_qr(self.due_uri or self.uri).svg_inline(omitsize=True, light="white")
