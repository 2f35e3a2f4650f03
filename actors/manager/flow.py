"""What the manager brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.manager.actor import Manager

FLOW = Flow(
    actors=lambda policy: [Manager(policy)],
)
