"""What the pruner brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.pruner.actor import Pruner
from arknode.actors.runtime.turn import Turn
from arknode.messages.chain import Header
from arknode.messages.pruner import PRUNER, Prune
from arknode.storage.ancestry import next_review


def _on_block(turn: Turn, header: Header) -> None:
    if next_review(turn.txn, header.median_time):
        turn.tell(PRUNER, Prune())


FLOW = Flow(actors=lambda policy: [Pruner(policy)], on_block=_on_block)
