"""Finding invoices. Each one is the state of its actor."""

from __future__ import annotations

from arknode.messages.actions import Action, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.invoices import INVOICES, Expiring, Invoice, Refund, invoice_address
from arknode.storage.actions import ACTIONS, with_parts
from arknode.storage.runtime import STATES
from arknode.storage.txn import Index, View, ordinal

INVOICE_KEYS = Index("invoice_key")  # An idempotency key, to its invoice's id.
BY_STATUS = Index("invoice_status")  # By `status_key`, to the id.
DEADLINES = Index("invoice_deadline")  # By `deadline_key`, to the id, until that has passed.


def status_key(invoice: Invoice) -> str:
    return f"{invoice.status} {ordinal(invoice.seq)}"


def deadline_key(invoice: Invoice) -> str:
    return f"{ordinal(invoice.expires_at or 0)} {invoice.id}"


def is_expiry_in_doubt(view: View) -> bool:
    """Whether an invoice is past its deadline, and waits for another look at the servers."""
    state = STATES.get(view, INVOICES)
    return isinstance(state, Expiring) and state.tries > 0


def find_invoice(view: View, id: str) -> Invoice | None:
    state = STATES.get(view, invoice_address(id))
    return state if isinstance(state, Invoice) else None


def need_invoice(view: View, id: str) -> Invoice:
    state = STATES.need(view, invoice_address(id))
    assert isinstance(state, Invoice)
    return state


def refunds_of(view: View, invoice: Invoice) -> list[tuple[Refund, Action]]:
    """Those that have paid or may have. Read each time, as one that was given up can confirm."""
    found = ((it, with_parts(view, ACTIONS.need(view, it.operation))) for it in invoice.refunds)
    return [
        (refund, action)
        for refund, action in found
        if action.status in (Status.PENDING, Status.SUCCESSFUL) or action.problem == OUTCOME_UNKNOWN
    ]
