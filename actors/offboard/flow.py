"""What offboarding brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.offboard.actor import OffboardActor
from arknode.actors.offboard.effects import handlers
from arknode.actors.offboard.machine import MACHINE
from arknode.actors.offboard.planner import Planner
from arknode.storage.offboards import OFFBOARD_TXS

FLOW = Flow(
    actors=lambda policy: [Planner(policy), OffboardActor(policy)],
    handlers=handlers,
    diagram=MACHINE.diagram,
    will_book=OFFBOARD_TXS.has,
)
