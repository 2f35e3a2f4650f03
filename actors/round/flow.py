"""What rounds bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.holdings import value_after_fee
from arknode.actors.flow import Flow
from arknode.actors.round import effects
from arknode.actors.round.actor import RoundActor
from arknode.actors.round.machine import MACHINE
from arknode.actors.round.registry import RoundRegistry
from arknode.messages.actions import Action, Kind
from arknode.storage.rounds import OPEN_ROUNDS, is_in_batch
from arknode.storage.txn import View


def _needed(view: View) -> Iterator[str]:
    for round in OPEN_ROUNDS.values(view):
        yield from (coin.outpoint.txid for coin in round.forfeits)
        yield from (at.txid for attempt in round.attempts for at in attempt.outpoints)


def _returning(view: View, action: Action) -> int:
    return value_after_fee(view, action) if action.kind is Kind.REFRESH and action.automatic else 0


FLOW = Flow(
    actors=lambda policy: [RoundRegistry(), RoundActor(policy)],
    handlers=effects.handlers,
    diagram=MACHINE.diagram,
    needed=_needed,
    returning=_returning,
    is_quiet=lambda view: not is_in_batch(view),
)
