"""The commands that pay on-chain addresses out of VTXOs."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.actors.books import ledger
from arknode.api import inputs, payees
from arknode.api.core import Core
from arknode.api.inputs import Amount
from arknode.api.operation import Operation
from arknode.messages.errors import InvalidInput
from arknode.messages.offboard import Offboard, SendOnchain
from arknode.messages.wallet import WALLET, CheckTerms, Request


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
        destination, named = self._whole_payout(address), inputs.outpoints(vtxos)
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
        payment = payees.with_amount(self._onchain_payee(address), amount)
        request = SendOnchain(payment, inputs.outpoints(vtxos))
        return self._quoted(request, key, max_fee, dry_run, label)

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
        if known is None:
            self._need_fresh(WALLET, CheckTerms())
        return self._submit(request, key, max_fee, dry_run, label)
