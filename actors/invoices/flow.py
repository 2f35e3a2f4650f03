"""What invoices bring to a node."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.invoices import registry
from arknode.actors.invoices.effects import last_look
from arknode.actors.invoices.invoice import InvoiceActor
from arknode.actors.invoices.machine import MACHINE
from arknode.messages.invoices import INVOICES, Invoice, LastLook, invoice_address
from arknode.storage.invoices import BY_STATUS, INVOICE_KEYS, status_key
from arknode.storage.runtime import STATES
from arknode.storage.txn import View


def _check_indexes(view: View) -> Iterator[Finding]:
    invoices = [it for it in STATES.values(view, invoice_address("")) if isinstance(it, Invoice)]
    yield from compare(view, BY_STATUS, {status_key(it): it.id for it in invoices})
    keyed = {it.request.key: it.id for it in invoices if it.request.key}
    yield from compare(view, INVOICE_KEYS, keyed)


FLOW = Flow(
    actors=lambda policy: [registry.Registry(policy), InvoiceActor()],
    handlers=lambda env: {LastLook: partial(last_look, env)},
    diagram=MACHINE.diagram,
    is_quiet=lambda view: registry.is_quiet(STATES.get(view, INVOICES)),
    checks=(_check_indexes,),
)
