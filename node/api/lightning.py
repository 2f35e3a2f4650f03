"""Choosing solvers, and getting invoices and quotes from them. `Node.pay` does the paying."""

from __future__ import annotations

import hashlib
import os

from arknode.api import inputs, payees
from arknode.api.errands import Errands
from arknode.api.guard import guarded
from arknode.api.inputs import Amount
from arknode.api.lightning_reader import LightningReader
from arknode.api.lightning_views import SolverInfo, SwapInfo
from arknode.home import files
from arknode.messages.actions import Payment
from arknode.messages.errors import InvalidInput, NotFound, NotRunning, Refused
from arknode.messages.lightning import (
    LIGHTNING,
    DropSolver,
    Failed,
    FetchCard,
    Fetched,
    FetchInvoice,
    QuotePay,
    Quoting,
    Receive,
    Solver,
    Swap,
)
from arknode.protocol import bolt11
from arknode.protocol.solver_card import MAX_CARD_BYTES, Card
from arknode.protocol.text import shown
from arknode.protocol.uri import LightningWay, tidy_label
from arknode.storage.lightning import find_swap
from arknode.storage.txn import View


class Lightning(LightningReader):
    """Each change is on disk before its call returns."""

    _wallet: Errands

    @guarded
    def use(self, card: str | os.PathLike[str]) -> SolverInfo:
        """Add a solver, or renew it, by its signed card: a URL, a file, or the JSON itself."""
        if not isinstance(card, str | os.PathLike):
            raise InvalidInput(f"a card is a URL, a path or JSON text, not {type(card).__name__}")
        text = card.strip() if isinstance(card, str) else ""
        if text.lower().startswith(("http://", "https://")):
            text = self._wallet._query(FetchCard(inputs.text(text, "a card's URL")), Fetched).text
        elif not text.startswith("{"):
            text = files.decode(files.read(card, MAX_CARD_BYTES), "the solver's card")
        with inputs.parsing():
            parsed = Card.parse(text)
        solver = Solver(parsed.key.hex(), tidy_label(parsed.name), text)
        return SolverInfo.of(self._wallet._ask(LIGHTNING, solver, Solver))

    @guarded
    def drop(self, solver: str) -> SolverInfo:
        """Ask it for no more quotes, given its name or its key. Its open swaps go on."""
        named = [each for each in self.solvers() if solver in (each.name, each.key)]
        if len(named) > 1:
            raise InvalidInput(f"{len(named)} solvers are called {solver}: give the key of one")
        if not named:
            raise NotFound(f"no solver has the name or the key {shown(solver, 80)}")
        return SolverInfo.of(self._wallet._ask(LIGHTNING, DropSolver(named[0].key), Solver))

    @guarded
    def invoice(
        self,
        amount: Amount,
        *,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        payer_pays_fee: bool = False,
    ) -> SwapInfo:
        """An invoice for that amount, of which we get all but the `fee`; or with the fee on top.

        A repeat under one `key` gives the same one. The node must run again before `refund_at`.
        """
        cap = None if max_fee is None else inputs.sats(max_fee, "a fee cap", least=0)
        key, label = inputs.key(key), inputs.text(label, "a label")
        swap = self._quoted(Receive(inputs.sats(amount), bool(payer_pays_fee), key, label, cap))
        with self._link.store.read() as view:
            return SwapInfo.of(view, swap)

    def _quote_paying(self, payee: Payment) -> str:
        """The id of a swap that is ready to be funded."""
        invoice = payee.address
        if not bolt11.is_invoice(invoice) or "@" in invoice:
            invoice = self._wallet._query(FetchInvoice(invoice, payee.amount), Fetched).text
            with inputs.parsing():
                sats = bolt11.decode(invoice).sats
            if sats != payee.amount:
                message = f"{payee.address} gave an invoice for {sats} sat, not {payee.amount}"
                raise Refused(message, "wrong_invoice")
        return self._quoted(QuotePay(bolt11.bare(invoice).lower())).id

    def _quoted(self, request: QuotePay | Receive) -> Swap:
        self._wallet._await_reconciling()
        swap = self._wallet._ask(LIGHTNING, request, Swap)

        def is_answered(view: View) -> bool:
            nonlocal swap
            swap = find_swap(view, swap.id) or swap
            return not isinstance(swap.phase, Quoting)

        while not self._link.wait(is_answered, 1.0):
            if not self._link.is_running():
                raise NotRunning("the node stopped before it had a quote")
        if isinstance(swap.phase, Failed) and swap.offer is None:
            raise swap.phase.problem.error()
        return swap


def payment_by(way: LightningWay, amount: Amount | None) -> Payment:
    """Its script is what tells it from other payees: the payment hash, if it is an invoice."""
    text, label = way.text, inputs.text(way.label, "a label")
    if not (text.isascii() and text.isprintable()):
        raise InvalidInput("the Lightning destination holds a stray character", "invalid_address")
    if not bolt11.is_invoice(text) or "@" in text:
        name = hashlib.sha256(text.lower().encode()).digest()
        return payees.with_amount(Payment(text, name, way.amount or 0, label), amount)
    with inputs.parsing():
        invoice = bolt11.decode(text)
        sats = invoice.sats
    for given in (way.amount, None if amount is None else inputs.sats(amount)):
        if given not in (None, sats):
            raise InvalidInput(f"the invoice is for {sats} sat, not {given}", "invalid_amount")
    label = label or tidy_label(invoice.description or "")[:64]
    return Payment(text.lower(), invoice.payment_hash, sats, label)
