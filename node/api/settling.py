"""The commands that take whole coins into a round."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from arknode.api import inputs
from arknode.api.inputs import Amount
from arknode.api.onchain import Onchain, checked_fee_rate
from arknode.api.operation import Operation
from arknode.messages.errors import InvalidInput
from arknode.messages.onchain import Order
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import Board, BoardAmount, Leave, Refresh


class Settling(Onchain):
    """Each skips the coins that it cannot take, and lists them in its movement's `skipped`."""

    def board(
        self,
        deposits: Iterable[str] | None = None,
        *,
        amount: Amount | None = None,
        fee_rate: float | None = None,
        key: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Turn deposits to the boarding address into VTXOs. Unconfirmed ones follow later.

        With an `amount`, the on-chain wallet first makes a deposit of that size, at `fee_rate`.
        """
        if amount is not None:
            if deposits is not None:
                raise InvalidInput("name some deposits or give an amount, not both")
            sats, rate = inputs.sats(amount), checked_fee_rate(fee_rate)
            funded = BoardAmount(sats, rate, self._estimate(Order(fee_rate=rate)))
            return self._submit(funded, key, max_fee, dry_run)
        if fee_rate is not None:
            raise InvalidInput(
                "a fee rate goes with an amount: other deposits are on chain already"
            )
        request = Board(inputs.outpoints(deposits))
        self._need_fresh(SCANNER, LookNow())
        return self._submit(request, key, max_fee, dry_run)

    def refresh(
        self,
        vtxos: Iterable[str] | None = None,
        *,
        all: bool = False,
        merge: bool = False,
        key: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Renew the named VTXOs, or all, or else those that are due. `merge` makes them one."""
        named = inputs.outpoints(vtxos)
        if named and all:
            raise InvalidInput("name some VTXOs or ask for all, not both")
        return self._submit(Refresh(named, all, merge), key, max_fee, dry_run)

    def leave(
        self,
        address: str,
        vtxos: Iterable[str] | None = None,
        *,
        all: bool = False,
        overrides: Mapping[str, str] | None = None,
        merge: bool = False,
        key: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Pay whole VTXOs on chain through a round: to `address`, or their own in `overrides`."""
        destination = self._whole_payout(address)
        special = tuple(
            (inputs.outpoints(outpoint)[0], self._whole_payout(other))
            for outpoint, other in sorted((overrides or {}).items())
        )
        named = inputs.outpoints(vtxos)
        if bool(named) == all:
            raise InvalidInput("name the VTXOs that leave, or ask for all")
        return self._submit(Leave(destination, named, special, merge), key, max_fee, dry_run)
