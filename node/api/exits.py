"""The commands that leave Ark without the operator."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from arknode.api import inputs
from arknode.api.core import Core
from arknode.api.inputs import Amount
from arknode.api.onchain import checked_fee_rate
from arknode.api.operation import Operation
from arknode.messages.errors import InvalidInput, Unreachable
from arknode.messages.exit import EXIT, Appraise, AskQuote, Exit, ExitQuote, Target
from arknode.messages.scanner import SCANNER, LookNow
from arknode.storage.actions import KEYS


class Exits(Core):
    def exit(
        self,
        vtxos: Iterable[str] | None = None,
        *,
        all: bool = False,
        to: str | None = None,
        key: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
        fee_rate: float | None = None,
        abandon_assets: bool = False,
    ) -> Operation:
        """Take VTXOs on chain with no help from the operator: to `to`, or the on-chain wallet.

        The on-chain wallet pays the fees. Coins that are not worth it are listed in `skipped`.
        `fee_rate` is in sat/vB, and takes the place of the chain source's estimate. A coin
        whose exit would lose assets is skipped too, unless theirs is named or `abandon_assets`.
        """
        request = self._exit_request(_named(vtxos, all), to, fee_rate, abandon_assets)
        return self._exit(request, key, max_fee, dry_run)

    def exit_quote(
        self,
        vtxos: Iterable[str] | None = None,
        *,
        all: bool = False,
        to: str | None = None,
        fee_rate: float | None = None,
        abandon_assets: bool = False,
    ) -> ExitQuote:
        """What `exit` would cost, which fee coins it needs, and how long it would take."""
        request = self._exit_request(_named(vtxos, all), to, fee_rate, abandon_assets)
        self._appraise(request)
        return self._ask(EXIT, AskQuote(request), ExitQuote)

    def exit_by_policy(
        self,
        outpoint: str,
        kind: str,
        reference: str = "",
        *,
        to: str | None = None,
        key: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
        fee_rate: float | None = None,
    ) -> Operation:
        """Exit any output whose ancestry is stored, spending it as the kind's resolver says."""
        kind, reference = inputs.text(kind, "a policy kind"), inputs.text(reference, "a reference")
        target = Target(inputs.outpoints(outpoint)[0], kind, reference)
        return self._exit(self._exit_request((target,), to, fee_rate), key, max_fee, dry_run)

    def _exit_request(
        self,
        targets: tuple[Target, ...],
        to: str | None,
        fee_rate: float | None,
        abandon: bool = False,
    ) -> Exit:
        destination = None if to is None else self._whole_payout(to)
        return Exit(
            targets, destination, fee_rate=checked_fee_rate(fee_rate), abandon_assets=bool(abandon)
        )

    def _exit(
        self, request: Exit, key: str | None, max_fee: Amount | None, dry_run: bool
    ) -> Operation:
        try:
            self._appraise(request)
        except Unreachable:
            if not self._is_bound(key):  # A repeat only reads the first outcome.
                raise
        return self._submit(replace(request, trial=bool(dry_run)), key, max_fee, dry_run)

    def _is_bound(self, key: str | None) -> bool:
        with self._link.store.read() as view:
            return bool(key) and KEYS.has(view, inputs.text(key, "an idempotency key"))

    def _appraise(self, request: Exit) -> None:
        """Fresh news of the fee coins, the fee rate, and what of the paths is on chain."""
        self._need_fresh(SCANNER, LookNow())
        self._need_fresh(EXIT, Appraise(request))


def _named(vtxos: Iterable[str] | None, all: bool) -> tuple[Target, ...]:
    named = inputs.outpoints(vtxos)
    if bool(named) == bool(all):
        raise InvalidInput("name the VTXOs that exit, or ask for all")
    return tuple(map(Target, dict.fromkeys(named)))
