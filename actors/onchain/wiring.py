"""What the on-chain wallet brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.onchain import effects
from arknode.actors.onchain.actor import Onchain
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [Onchain(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return effects.handlers(env)
