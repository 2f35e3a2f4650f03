"""The commands that keep an application's own VTXOs, outside the wallet's balance."""

from __future__ import annotations

import re
from collections.abc import Sequence

from arknode.api import inputs
from arknode.api.errands import Errands
from arknode.api.views import RecoveryInfo
from arknode.messages.codec import Record
from arknode.messages.errors import InvalidInput
from arknode.messages.recovery import (
    RECOVERY,
    Keep,
    MarkSpent,
    RecoveryVtxo,
    SetDelay,
    TraceCoin,
    Traced,
)
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.taproot import TapTree
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.coins import all_custom, find_custom
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


class Recovery(Errands):
    def recovery_vtxos(self) -> list[RecoveryInfo]:
        """Every VTXO outside the balance, those that a flow keeps and spent ones too."""
        with self._link.store.read() as view:
            return [self._describe(view, coin) for coin in all_custom(view)]

    def save_recovery_vtxo(self, outpoint: str, leaves: Sequence[bytes]) -> RecoveryInfo:
        """Keep and watch an output under these leaf scripts. A repeat changes nothing."""
        at, scripts = inputs.outpoints(outpoint)[0], inputs.leaves(leaves)
        with self._link.store.read() as view, inputs.parsing():
            is_stored, script = ANCESTORS.has(view, at.txid), TapTree(scripts).output_script
            if not find_custom(view, at):
                self._link.flows.templates.of(view, at).check_save(view, at)
        traced = None if is_stored else self._query(TraceCoin(at, script), Traced)
        return self._change(Keep(at, scripts, traced.provenance if traced else None))

    def set_recovery_delay(self, outpoint: str, delay: int) -> RecoveryInfo:
        """Have its exit wait at least this long, in the operator's unit, before the final spend."""
        return self._change(SetDelay(inputs.outpoints(outpoint)[0], self._delay(delay)))

    def mark_recovery_spent(self, outpoint: str, txid: str) -> RecoveryInfo:
        """Stop watching one that the application has spent by its own means."""
        at: Outpoint = inputs.outpoints(outpoint)[0]
        if not isinstance(txid, str) or not re.fullmatch("[0-9a-f]{64}", txid):
            raise InvalidInput("a txid is 64 hex digits in lower case")
        with self._link.store.read() as view:
            self._link.flows.templates.of(view, at).check_mark_spent(view, at)
        return self._change(MarkSpent(at, txid))

    def _change(self, message: Record) -> RecoveryInfo:
        coin = self._ask(RECOVERY, message, RecoveryVtxo)
        with self._link.store.read() as view:
            return self._describe(view, coin)

    def _describe(self, view: View, coin: RecoveryVtxo) -> RecoveryInfo:
        delay = coin.delay.value if coin.delay else None
        by = self._link.flows.templates.spender_of(view, coin.outpoint)
        return RecoveryInfo(coin.outpoint, coin.amount, coin.leaves, coin.expires_at, delay, by)

    def _delay(self, value: int) -> Delay:
        if type(value) is not int or value < 0:
            raise InvalidInput(f"a delay is a whole number, not {value!r}", "invalid_delay")
        with self._link.store.read() as view, inputs.parsing():
            in_seconds = TERMS.need(view).exit_delay.in_seconds
            return Delay.at_least(value) if in_seconds else Delay.blocks(value)
