"""What rounds bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.holdings import value_after_fee
from arknode.actors.flow import Flow
from arknode.actors.round import effects
from arknode.actors.round.actor import RoundActor
from arknode.actors.round.machine import MACHINE
from arknode.actors.round.registry import RoundRegistry
from arknode.actors.rules.mirroring import Stake, pays
from arknode.messages.actions import Action, Kind
from arknode.messages.round import Listen, SendForfeits
from arknode.messages.runtime import Job
from arknode.storage.rounds import OPEN_ROUNDS, is_in_batch
from arknode.storage.txn import View


def _needed(view: View) -> Iterator[str]:
    for round in OPEN_ROUNDS.values(view):
        yield from (coin.outpoint.txid for coin in round.forfeits)
        yield from (at.txid for attempt in round.attempts for at in attempt.outpoints)


def _returning(view: View, action: Action) -> int:
    return value_after_fee(view, action) if action.kind is Kind.REFRESH and action.automatic else 0


def _stake(view: View, job: Job) -> Stake | None:
    """A payment waits before its first word to the operator, since a batch waits for nobody."""
    match job.effect:
        case SendForfeits():
            return Stake.FORFEIT
        case Listen(id) if (round := OPEN_ROUNDS.get(view, id)) and not round.attempts:
            if any(pays(view, package.action) for package in round.packages):
                return Stake.PAYMENT
    return None


FLOW = Flow(
    actors=lambda policy: [RoundRegistry(), RoundActor(policy)],
    handlers=effects.handlers,
    diagram=MACHINE.diagram,
    needed=_needed,
    returning=_returning,
    stake=_stake,
    is_quiet=lambda view: not is_in_batch(view),
)
