"""The pruner: drops the ancestry that nothing needs any more, children before their parents.

It goes by the chain's time alone, so a wrong clock cannot hurry it. Commitments stay, since a
round must know an old one when it is offered again.
"""

from __future__ import annotations

from arknode.actors.books.ancestry import drop_ancestors, review_at, reviewed
from arknode.actors.flow import Flows, PolicyActor, Rank
from arknode.actors.pruner.needs import Needs
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.pruner import PRUNER, Prune
from arknode.messages.runtime import Started
from arknode.protocol.delay import DAY
from arknode.storage import ancestry
from arknode.storage.scanner import halt_problem
from arknode.storage.txn import Txn
from arknode.storage.wallet import TIP

STEP = 200
"""Transactions looked at in one turn."""


class Pruner(PolicyActor):
    kind = PRUNER
    rank = Rank.KEEPER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> None:
        match message:
            case Started():
                pass  # The manager calls at the next block.
            case Prune():
                if not halt_problem(turn.txn):  # In a halt, what was final is in doubt.
                    self._step(turn)
            case _:
                raise Unexpected(message)

    def _step(self, turn: Turn) -> None:
        txn, turn.cause = turn.txn, ""
        now, needs = TIP.need(txn).header.median_time, Needs(txn, self._policy, Flows.of(turn))
        for _ in range(STEP):
            key = ancestry.next_review(txn, now)
            if key is None:
                return
            reviewed(txn, key)
            _review(txn, key.partition(" ")[2], now, needs)
        turn.set_timer("step", 0, Prune())


def _review(txn: Txn, txid: str, now: int, needs: Needs) -> None:
    if not ancestry.SPENDERS.is_empty(txn, f"{txid}:"):
        return  # Dropping a child brings it up again.
    stored = ancestry.ancestor(txn, txid)
    if stored is None:
        return
    if (until := ancestry.kept_until(txn, stored)) > now:
        review_at(txn, txid, until)
    elif txid in needs:
        # On a day's boundary, so that two entries for one transaction become one.
        review_at(txn, txid, (now // DAY + 1) * DAY)
    else:
        drop_ancestors(txn, [txid])
