"""What the pruner brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.pruner.actor import Pruner

FLOW = Flow(
    actors=lambda policy: [Pruner(policy)],
)
