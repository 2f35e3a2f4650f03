"""What offboarding brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.offboard.actor import OffboardActor
from arknode.actors.offboard.effects import handlers
from arknode.actors.offboard.machine import MACHINE
from arknode.actors.offboard.planner import Planner
from arknode.actors.rules.mirroring import Stake
from arknode.messages.offboard import Finish, Prepare
from arknode.messages.runtime import Job
from arknode.storage.offboards import OFFBOARD_TXS
from arknode.storage.txn import View


def _stake(view: View, job: Job) -> Stake | None:
    """It waits before it prepares too, since until then its coins are easily taken back."""
    return Stake.PAYMENT if isinstance(job.effect, Prepare | Finish) else None


FLOW = Flow(
    actors=lambda policy: [Planner(policy), OffboardActor(policy)],
    handlers=handlers,
    diagram=MACHINE.diagram,
    stake=_stake,
    will_book=OFFBOARD_TXS.has,
)
