"""The one entry to the rounds, and their supervisor."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.round import packages
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.round import ROUNDS, Accepted, Crashing, Package, Rounds
from arknode.messages.runtime import ChildFailed, Started
from arknode.storage.rounds import OPEN_ROUNDS
from arknode.storage.wallet import TERMS

RESCUE_SECONDS = 30
"""By then a message that keeps crashing a round has had all its tries."""


class RoundRegistry(DurableActor):
    kind = ROUNDS
    singleton = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Ready"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Package():
                return _place(turn, packages.validated(turn.txn, message))
            case Started():
                pass  # Each round is resumed as the owner of its actions.
            case ChildFailed(address, reason):
                problem = ledger.warn_of_crashes(turn, address, reason)
                if not turn.has_timer(address):  # Slowly, since it may crash on this too.
                    turn.set_timer(address, RESCUE_SECONDS, Crashing(address, problem))
            case Crashing(address):
                turn.tell(address, message)
            case _:
                raise Unexpected(message)
        return None


def _place(turn: Turn, package: Package) -> Accepted:
    id = (turn.state_as(Rounds) or Rounds()).assembling
    newest = OPEN_ROUNDS.get(turn.txn, id) if id else None
    if not (newest and packages.can_join(newest, package, TERMS.need(turn.txn))):
        id = turn.fresh_id()
        turn.become(Rounds(id))
    turn.call(f"round/{id}", package)
    packages.mark_pending(turn, package)
    return Accepted(f"round/{id}")
