"""What the scanner brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.actors.scanner import effects
from arknode.actors.scanner.actor import Scanner
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [Scanner(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return effects.handlers(env)
