"""What paying by any route brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.pay.pay_list import ListActor
from arknode.actors.pay.payer import Payer

FLOW = Flow(actors=lambda policy: [Payer(policy), ListActor()])
