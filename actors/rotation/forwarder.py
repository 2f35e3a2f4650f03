"""The forwarder: turns old coins and queued payments into operations, in step with the scanner."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.rotation import epochs, forwards, payouts, returns
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.rotation import (
    FORWARDER,
    BlockChecked,
    Schedule,
)
from arknode.storage.backup import stale_copy
from arknode.storage.rotation import FEE_RATE, RETURNS
from arknode.storage.scanner import halt_problem
from arknode.storage.wallet import CLOSING


class Forwarder(PolicyActor):
    kind = FORWARDER
    rank = Rank.STARTER

    def receive(self, turn: Turn, message: Record) -> None:
        match message:
            case Schedule(asked):
                self._schedule(turn, asked)
            case BlockChecked(height):
                forwards.report(turn, height, self._policy)
                self._schedule(turn, asked=False)
                epochs.retire_finished(turn, height, self._policy)
            case _:
                raise Unexpected(message)

    def _schedule(self, turn: Turn, asked: bool) -> None:
        if problem := halt_problem(turn.txn):
            for id in RETURNS.keys(turn.txn):
                ledger.park(turn, id, "spending to go on after a deep reorg", problem)
            return
        policy, stored = self._policy, FEE_RATE.get(turn.txn, "")
        rate = None if stored is None else float(stored)
        returns.go_on(turn)
        automatic = policy.automatic and not (CLOSING.has(turn.txn, "") or stale_copy(turn.txn))
        if rate is not None and (asked or automatic):
            payouts.drain(turn, rate, policy)
        if automatic:
            forwards.start_due(turn, rate, policy)
