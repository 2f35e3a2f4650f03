"""What unilateral exits bring to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.exit import effects
from arknode.actors.exit.actor import Exiter
from arknode.actors.exit.standard import StandardResolver
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.runtime import Effect

EXIT_RESOLVERS = (StandardResolver(),)


def actors(policy: Policy) -> list[DurableActor]:
    return [Exiter(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return effects.handlers(env)
