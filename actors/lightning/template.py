"""A swap's lockups as coins: their news, their place in an export, and their way out on chain."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.rules.exit_policy import ExitResolver, Sweepable
from arknode.actors.rules.templates import Template
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.errors import Refused
from arknode.messages.exit import ExitJob, Target
from arknode.messages.lightning import (
    LIGHTNING,
    LOCKUP,
    AtRisk,
    Failed,
    Lockup,
    Swap,
    Wake,
)
from arknode.messages.runtime import Problem
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import Entry
from arknode.protocol.vhtlc import Path
from arknode.storage.ancestry import ark_spender
from arknode.storage.coins import find_coin_anywhere, need_custom
from arknode.storage.lightning import by_script, named_swap
from arknode.storage.txn import View

_IMPORTED = Problem("imported", "its payment belongs to the wallet that exported it")


def swap_at(view: View, outpoint: Outpoint) -> Swap:
    coin = find_coin_anywhere(view, outpoint)
    if swap := coin and named_swap(view, by_script(coin.vtxo.lock.script)):
        return swap
    raise Refused(f"{outpoint} is no lockup of a Lightning swap", "bad_exit_policy")


class LockupTemplate(Template):
    kind = LOCKUP
    terms = Swap

    def spender(self, view: View, outpoint: Outpoint) -> str:
        """A spend that is signed may never be finalized, so only the swap says when it is over."""
        return ""

    def at_risk(self, turn: Turn, outpoint: Outpoint) -> None:
        turn.tell(swap_at(turn.txn, outpoint).actor, AtRisk(outpoint))

    def export(self, view: View, outpoint: Outpoint) -> Swap:
        """Operations belong to this store, so elsewhere a payment's lockup is just to refund."""
        swap = replace(swap_at(view, outpoint), operation="", preimage=b"", trouble=None)
        swap = replace(swap, lockups=(Lockup(outpoint, need_custom(view, outpoint).amount),))
        return replace(swap, phase=Failed(_IMPORTED)) if swap.is_pay else swap

    def reinstate(self, turn: Turn, entry: Entry, terms: Record) -> None:
        turn.tell(LIGHTNING, terms)


class LockupResolver(ExitResolver):
    kinds = (LOCKUP,)

    def resolve(self, view: View, target: Target) -> Sweepable:
        at = target.outpoint
        swap, amount = swap_at(view, at), need_custom(view, at).amount
        if by := ark_spender(view, at):
            raise Refused(f"{at} was spent by {by}", "vtxo_already_spent")
        if not (swap.is_pay or swap.preimage):
            raise Refused(f"{at} is the solver's until its swap claims it", "bad_exit_policy")
        if swap.is_pay:
            coin = swap.deal.contract.exit_coin(Path.EXIT_REFUND, at, amount)
        else:
            coin = swap.deal.contract.exit_coin(Path.EXIT_CLAIM, at, amount, swap.preimage)
        return Sweepable(coin, {swap.own.owner: swap.own.key})

    def ended(self, turn: Turn, job: ExitJob) -> None:
        """If the solver was first, its witness holds the preimage."""
        turn.tell(swap_at(turn.txn, job.outpoint).actor, Wake())
