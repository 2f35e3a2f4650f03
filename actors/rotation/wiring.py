"""What the scheduler brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.policy import Policy
from arknode.actors.rotation.actor import Scheduler
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.rotation import DeriveKey, KeyDerived
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [Scheduler(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {DeriveKey: lambda effect, emit: KeyDerived(effect.epoch, env.signer.xpub(effect.epoch))}
