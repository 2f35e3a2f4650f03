"""What out-of-round payments bring to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.oor import receiving, sending
from arknode.actors.oor.receiver import Receiver
from arknode.actors.oor.transfer import TransferActor
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [Receiver(policy), TransferActor()]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return sending.handlers(env) | receiving.handlers(env)
