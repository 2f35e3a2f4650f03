"""What errands bring to a node."""

from __future__ import annotations

from arknode.actors.errands.actor import ErrandActor
from arknode.actors.flow import Flow

FLOW = Flow(
    actors=lambda policy: [ErrandActor()],
)
