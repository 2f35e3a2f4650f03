"""Sending a VTXO into its exit, through the manager."""

from __future__ import annotations

from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import ExitTrigger, Expired
from arknode.messages.exit import EXIT
from arknode.messages.vtxo import MANAGER, ForceExit, Relay, Release, ReserveForfeit, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import VTXOS


def force_exit(turn: Turn, outpoint: Outpoint, trigger: ExitTrigger) -> None:
    """For a coin whose path the caller has just found open on chain.

    Expiry only allows the operator to sweep. Until it does, as one that is gone never will, the
    exit is still good, so an expired coin is taken too, by way of a reservation.
    """
    events: list[VtxoEvent] = [ForceExit(trigger)]
    if isinstance(VTXOS.need(turn.txn, outpoint).state, Expired):
        events = [ReserveForfeit(EXIT), *events, Release(EXIT)]
    turn.call(MANAGER, Relay(tuple((outpoint, event) for event in events)))
