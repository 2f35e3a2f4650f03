"""What the reaper brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.policy import Policy
from arknode.actors.reaper.actor import Reaper
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [Reaper(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {}
