"""What the scanner brings to a node."""

from __future__ import annotations

from arknode.actors.books.passes import progress_of
from arknode.actors.flow import Flow
from arknode.actors.scanner import effects
from arknode.actors.scanner.actor import Scanner
from arknode.messages.scanner import SCANNER

FLOW = Flow(
    actors=lambda policy: [Scanner(policy)],
    handlers=effects.handlers,
    is_quiet=lambda view: not progress_of(view, SCANNER).busy,
)
