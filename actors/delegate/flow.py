"""What being a delegate brings to a node. It does nothing until the node is told to serve."""

from __future__ import annotations

from arknode.actors.delegate import effects
from arknode.actors.delegate.actor import DelegateActor
from arknode.actors.delegate.machine import MACHINE
from arknode.actors.flow import Flow
from arknode.actors.rules.mirroring import Stake
from arknode.messages.delegate_server import SendForfeits

FLOW = Flow(
    actors=lambda policy: [DelegateActor(policy)],
    handlers=effects.handlers,
    diagram=MACHINE.diagram,
    stake=lambda view, job: Stake.FORFEIT if isinstance(job.effect, SendForfeits) else None,
)
