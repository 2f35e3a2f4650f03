"""Making an invoice on the event loop. A shop makes many, and most wait only for a commit."""

from __future__ import annotations

from typing import Any, cast

from arknode.api.invoice_views import Invoice
from arknode.api.invoices import KEYS_UNKNOWN, creation, seeks_lightning
from arknode.engine.threaded import ThreadedLink
from arknode.messages.errors import ArknodeError
from arknode.messages.invoices import INVOICES
from arknode.messages.invoices import Invoice as Stored
from arknode.messages.tokens import TOKENS, OnBehalf
from arknode.server.asking import ask
from arknode.server.auth import Caller


async def create(caller: Caller, lightning: bool | None = None, **named: Any) -> Invoice | None:
    """As `invoices.create`. None, with nothing stored, where that would have to wait for more."""
    link = caller._link
    if not isinstance(link, ThreadedLink) or seeks_lightning(link, lightning):
        return None
    request = OnBehalf(caller.token.name, INVOICES, creation(**named))
    try:
        stored = cast(Stored, await ask(link.dispatcher, TOKENS, request))
    except ArknodeError as error:
        if error.code in KEYS_UNKNOWN:
            return None
        raise
    with link.store.read() as view:
        return Invoice.of(view, stored)
