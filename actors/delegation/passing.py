"""One pass over the waiting coins: moving them to the delegate's scripts, and making requests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from arknode.actors.books import addresses, ledger, transfers
from arknode.actors.delegation import covering
from arknode.actors.delegation.composing import Composer
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.coins import Live, Purpose, Vtxo
from arknode.messages.delegation import REQUEST, Mandate, Superseded
from arknode.messages.errors import Cause, Refused
from arknode.messages.rotation import StartAction
from arknode.messages.round import Output
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, Refresh
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import VTXOS
from arknode.storage.delegate_keys import current_delegate
from arknode.storage.delegation import MANDATES, WAITING
from arknode.storage.scanner import halt_problem
from arknode.storage.txn import View

AT_ONCE = 512
MOVES_AT_ONCE = 16
_SUSPECT_AFTER = 2
"""Failures after which coins with assets, which may be a stranger's, go apart from the others."""


def due(view: View, now: float) -> list[Outpoint]:
    rows = (Outpoint(key) for key, row in WAITING.items(view) if row.not_before <= now)
    return list(islice(rows, AT_ONCE))


@dataclass
class Pass:
    turn: Turn
    policy: Policy
    composer: Composer | None
    """None while no delegate is in use, when coins are only moved off earlier ones' scripts."""
    serial: int
    moves: list[str] = field(default_factory=list)
    problem: Problem | None = None

    def run(self) -> None:
        txn, ready = self.turn.txn, list[Vtxo]()
        for outpoint in due(txn, self.turn.now):
            coin = VTXOS.get(txn, outpoint)
            if not (coin and isinstance(coin.state, Live) and self._is_wanted(coin.vtxo)):
                if coin and self.composer is None and self._is_former(coin.vtxo):
                    tries = covering.tries_of(txn, [coin.vtxo]) + 1
                    covering.put_off(self.turn, [outpoint], tries)
                else:
                    WAITING.delete(txn, outpoint)  # While delegating, a change has it reviewed.
            elif coin.vtxo.lock.delegate == current_delegate(txn):
                ready.append(coin.vtxo)
            elif len(self.moves) < MOVES_AT_ONCE:
                self._move(coin.vtxo)
        if self.composer and ready:
            self._request_all(self.composer, ready)

    def _is_wanted(self, vtxo: Vtxo) -> bool:
        if vtxo.dispute or vtxo.unconfirmed:
            return False
        return self._is_former(vtxo) or bool(self.composer and self.composer.can_delegate(vtxo))

    def _is_former(self, vtxo: Vtxo) -> bool:
        """Only spending it voids a forfeit, which outlives its request and any copy's memory."""
        return not vtxo.swept and vtxo.lock.delegate not in (b"", current_delegate(self.turn.txn))

    def _move(self, vtxo: Vtxo) -> None:
        """Out of round, which is free and at once. Assets go through a batch."""
        turn, at = self.turn, vtxo.outpoint
        covering.put_off(turn, [at], covering.tries_of(turn.txn, [vtxo]) + 1)
        note = "moved to the delegate's script" if self.composer else "taken back from the delegate"
        action = Action(turn.fresh_id(), Kind.FORWARD, int(turn.now), WALLET, automatic=True)
        action = replace(action, note=note)
        try:
            with turn.atomic(), ledger.refusing():
                if halted := halt_problem(turn.txn):
                    raise halted.refusal()
                if vtxo.assets:
                    refresh = replace(
                        action, kind=Kind.REFRESH, request=Refresh((at,), urgent=True)
                    )
                    action = turn.call_for(WALLET, StartAction(refresh), Action)
                else:
                    output = Output(vtxo.amount, addresses.give_out(turn, Purpose.VTXO).lock.script)
                    plan = transfers.plan_for(turn.txn, [vtxo], [output], self.policy)
                    action = transfers.start(turn, action, plan, subject="move")
                if action.status is not Status.PENDING and action.problem:
                    raise action.problem.refusal()
        except Refused as refusal:
            self.problem = Problem(refusal.code, f"cannot move {at}: {refusal.message}")
        else:
            ledger.notify_at_end(turn, action.id)
            self.moves.append(action.id)
        turn.cause = ""

    def _request_all(self, composer: Composer, ready: list[Vtxo]) -> None:
        txn = self.turn.txn
        apart = [v for v in ready if v.assets and covering.tries_of(txn, [v]) >= _SUSPECT_AFTER]
        together = [vtxo for vtxo in ready if vtxo not in apart]
        failed = [group for group in composer.groups(together) if self._place(composer, group)]
        for group in failed:  # One that cannot pay for itself may fit in a request made since.
            self._note(group, self._place(composer, group, anywhere=True))
        for vtxo in apart:
            self._note([vtxo], self._request(composer, [vtxo]))

    def _place(
        self, composer: Composer, group: list[Vtxo], anywhere: bool = False
    ) -> Refused | None:
        """Into an earlier request if that saves a fee, and else into one of its own."""
        txn, at = self.turn.txn, composer.due_at(group[0])
        hosts = MANDATES.values(txn) if composer.delegate.fee or anywhere else ()
        for host in sorted(hosts, key=lambda host: abs(host.valid_at - at)):
            if host.valid_at <= composer.now or not covering.counts(txn, host):
                continue
            coins = [VTXOS.get(txn, outpoint) for outpoint in host.outpoints]
            free = [coin.vtxo for coin in coins if coin and isinstance(coin.state, Live)]
            if len(free) < len(coins) or not all(map(composer.can_delegate, free)):
                continue
            both = [*free, *group]
            may_join = composer.can_ride(group, free) if anywhere else composer.can_share(both)
            if may_join and self._request(composer, both, host) is None:
                return None
        return self._request(composer, group)

    def _request(
        self, composer: Composer, vtxos: Sequence[Vtxo], replaced: Mandate | None = None
    ) -> Refused | None:
        turn, script = self.turn, addresses.give_out(self.turn, Purpose.VTXO).lock.script
        try:
            with ledger.refusing():
                mandate = composer.mandate(turn.fresh_id(), vtxos, script, self.serial)
        except Refused as refusal:
            return refusal
        mandate = replace(mandate, tries=covering.tries_of(turn.txn, vtxos))
        if replaced:
            covering.set_aside(turn, replaced, Superseded())
        covering.count_on(turn.txn, mandate)
        turn.call(f"{REQUEST}/{mandate.id}", mandate)
        self.serial += 1
        return None

    def _note(self, group: Sequence[Vtxo], refusal: Refused | None) -> None:
        if refusal:
            tries = covering.tries_of(self.turn.txn, group) + 1
            covering.put_off(self.turn, (vtxo.outpoint for vtxo in group), tries)
            if refusal.code != Cause.AMOUNT_TOO_LOW or not self.problem:
                self.problem = Problem.of(refusal)
