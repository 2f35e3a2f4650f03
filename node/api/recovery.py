"""The commands that keep an application's own VTXOs, outside the wallet's balance."""

from __future__ import annotations

import re
from collections.abc import Sequence

from arknode.api import inputs
from arknode.api.channel_views import RecoveryInfo
from arknode.api.errands import Errands
from arknode.messages.codec import Record
from arknode.messages.errors import InvalidInput, Refused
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
from arknode.storage.channels import channel_at
from arknode.storage.coins import RECOVERY_VTXOS, find_custom
from arknode.storage.wallet import TERMS


class Recovery(Errands):
    def recovery_vtxos(self) -> list[RecoveryInfo]:
        """Every recovery-only VTXO, those of channels and spent ones too."""
        with self._link.store.read() as view:
            return [RecoveryInfo.of(view, coin) for coin in RECOVERY_VTXOS.values(view)]

    def save_recovery_vtxo(self, outpoint: str, leaves: Sequence[bytes]) -> RecoveryInfo:
        """Keep and watch an output under these leaf scripts. A repeat changes nothing."""
        at, scripts = inputs.outpoints(outpoint)[0], inputs.leaves(leaves)
        with self._link.store.read() as view, inputs.parsing():
            is_stored, script = ANCESTORS.has(view, at.txid), TapTree(scripts).output_script
            channel = channel_at(view, at)
            if channel and not find_custom(view, at):
                raise Refused(f"{at} is saved when its channel opens", "channel_not_open")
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
            if channel := channel_at(view, at):
                raise Refused(f"{at} ends with its channel, {channel.id}: close that")
        return self._change(MarkSpent(at, txid))

    def _change(self, message: Record) -> RecoveryInfo:
        coin = self._ask(RECOVERY, message, RecoveryVtxo)
        with self._link.store.read() as view:
            return RecoveryInfo.of(view, coin)

    def _delay(self, value: int) -> Delay:
        if type(value) is not int or value < 0:
            raise InvalidInput(f"a delay is a whole number, not {value!r}", "invalid_delay")
        with self._link.store.read() as view, inputs.parsing():
            in_seconds = TERMS.need(view).exit_delay.in_seconds
            return Delay.at_least(value) if in_seconds else Delay.blocks(value)
