"""What channels and recovery-only VTXOs bring to a node."""

from __future__ import annotations

from arknode.actors.channels import effects
from arknode.actors.channels.channel import ChannelActor
from arknode.actors.channels.desk import Desk
from arknode.actors.channels.policies import ChannelResolver
from arknode.actors.channels.recovery import Keeper
from arknode.actors.effects.environment import Environment
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.runtime import Effect

EXIT_RESOLVERS = (ChannelResolver(),)


def actors(policy: Policy) -> list[DurableActor]:
    return [Desk(), ChannelActor(policy), Keeper(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return effects.handlers(env)
