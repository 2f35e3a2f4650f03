"""What the reaper brings to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.books.ledger import is_reapable
from arknode.actors.flow import Flow
from arknode.actors.reaper.actor import Reaper
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.reaper import REAPABLE
from arknode.storage.txn import View


def check_reapable(view: View) -> Iterator[Finding]:
    actions = (ACTIONS.need(view, id) for id in OPEN.keys(view))
    return compare(view, REAPABLE, {a.id: str(a.updated_at) for a in actions if is_reapable(a)})


FLOW = Flow(
    actors=lambda policy: [Reaper(policy)],
    checks=(check_reapable,),
)
