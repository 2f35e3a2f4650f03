"""What tokens bring to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.tokens.actor import TokenActor

FLOW = Flow(actors=lambda policy: [TokenActor()])
