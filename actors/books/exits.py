"""Sending a VTXO into its exit, through the manager; and when to try a declined one again."""

from __future__ import annotations

from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import ExitTrigger, Expired
from arknode.messages.errors import Cause
from arknode.messages.exit import EXIT
from arknode.messages.vtxo import MANAGER, ForceExit, Relay, Release, ReserveForfeit, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS
from arknode.storage.coins import VTXOS
from arknode.storage.exits import ENDED_JOBS
from arknode.storage.onchain import fee_funds
from arknode.storage.txn import View

RETRY_SECONDS = 3600


def force_exit(turn: Turn, outpoint: Outpoint, trigger: ExitTrigger) -> None:
    """For a coin whose path the caller has just found open on chain.

    Expiry only allows the operator to sweep. Until it does, as one that is gone never will, the
    exit is still good, so an expired coin is taken too, by way of a reservation.
    """
    events: list[VtxoEvent] = [ForceExit(trigger)]
    if isinstance(VTXOS.need(turn.txn, outpoint).state, Expired):
        events = [ReserveForfeit(EXIT), *events, Release(EXIT)]
    turn.call(MANAGER, Relay(tuple((outpoint, event) for event in events)))


def may_afford_now(view: View, outpoint: Outpoint, now: float, policy: Policy) -> bool:
    """Its exit was declined for its fees, and there is more to pay with or fees may have fallen."""
    job = ENDED_JOBS.get(view, outpoint)
    if not (job and job.problem):
        return False
    too_dear = job.problem.code in (Cause.UNECONOMIC_EXIT, Cause.DUST)
    short = job.problem.code == Cause.INSUFFICIENT_FUNDS
    if not (short or (too_dear and job.amount >= policy.small_coin)):
        return False
    declined_at = ACTIONS.need(view, job.action).updated_at
    funds = sum(utxo.amount for utxo in fee_funds(view))
    return funds > job.funds or (funds > 0 and now >= declined_at + RETRY_SECONDS)
