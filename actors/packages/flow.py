"""What packages bring to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.packages import effects
from arknode.actors.packages.actor import Importer

FLOW = Flow(
    actors=lambda policy: [Importer(policy)],
    handlers=effects.handlers,
)
