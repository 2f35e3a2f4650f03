"""The commands that pay on-chain addresses out of VTXOs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from arknode import inputs
from arknode.actors import ledger
from arknode.core import Core
from arknode.inputs import Amount
from arknode.messages.actions import Payment
from arknode.messages.errors import InvalidInput, Unreachable
from arknode.messages.offboard import Offboard, SendOnchain
from arknode.messages.wallet import WALLET, CheckTerms, Request
from arknode.operation import Operation


class Offboarding(Core):
    """Without the operator's offboard extension both go through a round, as their `note` says."""

    def offboard(
        self,
        address: str,
        vtxos: Iterable[str] | None = None,
        *,
        all: bool = False,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Pay the named VTXOs, or all, to an on-chain address. The fee comes out of them."""
        destination, named = self._onchain_payment(address), inputs.outpoints(vtxos)
        if destination.amount:
            raise InvalidInput(f"the URI asks for {destination.amount} sat: use send-onchain")
        if bool(named) == bool(all):
            raise InvalidInput("either name the VTXOs to offboard, or ask for all")
        return self._quoted(Offboard(destination, named), key, max_fee, dry_run, label)

    def send_onchain(
        self,
        address: str,
        amount: Amount | None = None,
        *,
        vtxos: Iterable[str] | None = None,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Pay exactly `amount`, or what a URI asks for, on chain. The fee comes on top."""
        payment = self._onchain_payment(address)
        sats = payment.amount if amount is None else inputs.sats(amount)
        if not sats:
            raise InvalidInput("give an amount, or a URI that asks for one", "invalid_amount")
        if payment.amount not in (0, sats):
            raise InvalidInput(
                f"the URI asks for {payment.amount} sat, not {sats}", "invalid_amount"
            )
        request = SendOnchain(replace(payment, amount=sats), inputs.outpoints(vtxos))
        return self._quoted(request, key, max_fee, dry_run, label)

    def _onchain_payment(self, address: str) -> Payment:
        to = self._destination(address, onchain=True)
        return Payment(to.text, to.script, to.amount or 0, inputs.text(to.label, "a label"))

    def _quoted(
        self,
        request: Request,
        key: str | None,
        max_fee: Amount | None,
        dry_run: bool,
        label: str | None,
    ) -> Operation:
        """A new request needs a fresh quote. A repeat is answered even with the operator away."""
        with self._link.store.read() as view:
            known = ledger.bound_to(view, inputs.text(key, "an idempotency key"), request)
        if known is None and (problem := self._catch_up(WALLET, CheckTerms())):
            raise problem.error(Unreachable)
        return self._submit(request, key, max_fee, dry_run, label)
