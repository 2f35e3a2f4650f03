"""What the fraud watch brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.fraud.actor import FraudWatch
from arknode.actors.fraud.effects import inspect, sift
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.fraud import Inspect, Sift
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [FraudWatch(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        Inspect: lambda effect, emit: inspect(env, effect),
        Sift: lambda effect, emit: sift(env, effect),
    }
