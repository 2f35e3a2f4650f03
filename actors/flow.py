"""The base of the node's actors that decide by its policy."""

from __future__ import annotations

from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor


class PolicyActor(DurableActor):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy
