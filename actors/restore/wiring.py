"""What restoring brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.policy import Policy
from arknode.actors.restore.actor import Restorer
from arknode.actors.restore.survey import Surveyor
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.messages.restore import Survey
from arknode.messages.runtime import Effect


def actors(policy: Policy) -> list[DurableActor]:
    return [Restorer()]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {Survey: Surveyor(env)}
