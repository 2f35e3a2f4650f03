"""What offboarding brings to a node."""

from __future__ import annotations

from arknode.actors.offboard.actor import OffboardActor
from arknode.actors.offboard.effects import handlers
from arknode.actors.offboard.planner import Planner
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor

__all__ = ["actors", "handlers"]


def actors(policy: Policy) -> list[DurableActor]:
    return [Planner(policy), OffboardActor(policy)]
