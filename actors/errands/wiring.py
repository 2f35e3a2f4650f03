"""What errands bring to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.errands.actor import ErrandActor
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [ErrandActor()]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {}
