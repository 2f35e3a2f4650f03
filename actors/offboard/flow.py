"""What offboarding brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.offboard.actor import OffboardActor
from arknode.actors.offboard.effects import handlers, statement_of
from arknode.actors.offboard.machine import MACHINE
from arknode.actors.offboard.planner import Planner
from arknode.actors.rules.mirroring import Stake
from arknode.actors.rules.routes import Payments, Place, Route
from arknode.messages.actions import PayRoute
from arknode.messages.offboard import Finish, Prepare, SendOnchain
from arknode.messages.pay import Quotes
from arknode.messages.runtime import Job
from arknode.storage.offboards import OFFBOARD_TXS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


def _stake(view: View, job: Job) -> Stake | None:
    """It waits before it prepares too, since until then its coins are easily taken back."""
    return Stake.PAYMENT if isinstance(job.effect, Prepare | Finish) else None


def _route(view: View, paid: Payments, quotes: Quotes | None) -> SendOnchain | None:
    offered = quotes and quotes.operator_answers and TERMS.need(view).offboard
    return SendOnchain(paid[0]) if offered and len(paid) == 1 else None


FLOW = Flow(
    actors=lambda policy: [Planner(policy), OffboardActor(policy)],
    statement=statement_of,
    handlers=handlers,
    diagram=MACHINE.diagram,
    stake=_stake,
    routes=(Route(30, PayRoute.OFFBOARD, Place.ARK, Place.CHAIN, _route),),
    will_book=OFFBOARD_TXS.has,
)
